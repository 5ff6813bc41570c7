// Package hardship has only tests, which put real daemons in namespaces of their
// own through signals, bad disks and long load. See docs/resilience.md.
package hardship

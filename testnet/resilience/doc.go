// Package resilience has only tests, which try to break whole nodes in a lab in
// memory: with crashes, partitions, failing devices and disks, a member that
// misbehaves, and state that an older version wrote. See docs/resilience.md.
package resilience

// Package quickio reads and writes sockets that carry many small
// messages, with fewer system calls and thread switches than package net.
//
// Each ordinary system call tells the scheduler that it may block, which in an
// idle process wakes the runtime's monitor thread: two more switches for each
// message. A non-blocking socket cannot block, so here it is not told.
package quickio

//go:build unix

package weights

import "golang.org/x/sys/unix"

// dropPages is only advice, so a failure costs memory and nothing else.
func dropPages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_DONTNEED) }

package weights

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// dropPages unlocks pages that were never locked, which takes them out of the working set
// and always reports an error.
func dropPages(mapping []byte) {
	_ = windows.VirtualUnlock(uintptr(unsafe.Pointer(&mapping[0])), uintptr(len(mapping)))
}

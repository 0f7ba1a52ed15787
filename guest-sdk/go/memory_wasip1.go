// Shares memory with the router, in the component model's canonical layout.
//
// While the router allocates in a module, the module must not call out, but Go's collector reads
// the clock. So the collector runs only while a hook does.

package router

import (
	"encoding/binary"
	"runtime"
	"runtime/debug"
	"strings"
	"unsafe"
)

// block is memory that the router reads or writes by its address.
type block []byte

// held keeps alive what only such an address refers to.
var held []unsafe.Pointer

// The WASI adapter asks for a stack and a state of 64 KiB each before Go's runtime has started.
var (
	early      [3 << 13]uint64
	earlyUsed  uintptr
	hasStarted bool
)

// gcPercent is the module's own setting, for while its hooks run.
var gcPercent int

// allocated counts the bytes shared with the router since the last collection that was forced.
var allocated int

const collectAfter = 4 << 20

func init() {
	gcPercent = debug.SetGCPercent(-1)
	hasStarted = true
}

// pauseCollector returns the function that undoes it. It waits for a collection that is under way.
func pauseCollector() func() {
	percent := debug.SetGCPercent(-1)
	return func() { debug.SetGCPercent(percent) }
}

func withCollector(run func()) {
	debug.SetGCPercent(gcPercent)
	// Only an allocation starts a collection, and a hook may make none.
	if allocated > collectAfter {
		allocated = 0
		runtime.GC()
	}
	run()
	gcPercent = debug.SetGCPercent(-1)
}

//go:wasmexport cabi_realloc
//go:nosplit
func reallocate(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	if !hasStarted {
		words := (uintptr(size) + 7) / 8
		earlyUsed += words
		return unsafe.Pointer(&early[earlyUsed-words : earlyUsed][0])
	}
	return grow(old, oldSize, size)
}

func grow(old unsafe.Pointer, oldSize, size uint32) unsafe.Pointer {
	grown := allocate(int(size))
	copy(grown, unsafe.Slice((*byte)(old), oldSize))
	return unsafe.Pointer(unsafe.SliceData(grown))
}

// allocate returns zeroed memory that is aligned for any type.
func allocate(size int) block {
	start := unsafe.Pointer(&make([]uint64, size/8+1)[0])
	allocated += size
	held = append(held, start)
	return unsafe.Slice((*byte)(start), size)
}

// release lets go of all that was held after the mark.
func release(mark int) {
	clear(held[mark:])
	held = held[:mark]
}

func blockAt(address, size uint32) block {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func (b block) address() uint32 { return uint32(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func (b block) uint32(at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }

func (b block) int64(at int) int64 { return int64(binary.LittleEndian.Uint64(b[at:])) }

func (b block) text(at int) string { return string(blockAt(b.uint32(at), b.uint32(at+4))) }

func (b block) putUint32(at int, number uint32) { binary.LittleEndian.PutUint32(b[at:], number) }

func (b block) putList(at int, items block, count int) {
	b.putUint32(at, items.address())
	b.putUint32(at+4, uint32(count))
}

func (b block) putBytes(at int, bytes []byte) {
	copied := allocate(len(bytes))
	b.putList(at, copied, copy(copied, bytes))
}

func (b block) putText(at int, text string) { b.putBytes(at, []byte(validText(text))) }

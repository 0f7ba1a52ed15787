// Calls the contract's tables and state interfaces.

package router

import "unsafe"

//go:wasmimport router:guest/tables@1.1.0 settings
func hostTableSettings(table string, result unsafe.Pointer)

//go:wasmimport router:guest/tables@1.1.0 lookup-many
func hostLookupMany(table, keys string, result unsafe.Pointer)

//go:wasmimport router:guest/state@1.1.0 declare
func declareState()

//go:wasmimport router:guest/state@1.1.0 times
func hostTimes(result unsafe.Pointer)

//go:wasmimport router:guest/state@1.1.0 get-many
func hostGetMany(keys string, result unsafe.Pointer)

//go:wasmimport router:guest/state@1.1.0 write-many
func hostWriteMany(writes string)

func readList(list block) reader { return reader(blockAt(list.uint32(0), list.uint32(4))) }

// askSurely is ask, for a call that cannot fail. Its result goes where that of one that succeeded would be.
func askSurely[T any](call func(unsafe.Pointer), read func(block) T) T {
	answer, _ := ask(func(result unsafe.Pointer) { call(unsafe.Add(result, 4)) }, read)
	return answer
}

func tableSettings(table string) ([]byte, error) {
	call := func(result unsafe.Pointer) { hostTableSettings(validText(table), result) }
	return ask(call, func(text block) []byte { return readList(text) })
}

func lookupMany(table string, keys []byte) (reader, error) {
	return ask(func(result unsafe.Pointer) { hostLookupMany(validText(table), string(keys), result) }, readList)
}

func times() []int64 {
	return askSurely(func(result unsafe.Pointer) { hostTimes(result) }, func(list block) []int64 {
		return liftList(list.uint32(0), list.uint32(4), 8, func(time block) int64 { return time.int64(0) })
	})
}

func getMany(keys []byte) reader {
	return askSurely(func(result unsafe.Pointer) { hostGetMany(string(keys), result) }, readList)
}

func writeMany(writes []byte) { hostWriteMany(string(writes)) }

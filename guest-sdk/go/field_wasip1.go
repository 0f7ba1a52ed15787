// Calls the contract's fields interface.

package router

import "unsafe"

//go:wasmimport router:guest/fields@1.1.0 find
func hostFind(json string, names, nameCount uint32, result unsafe.Pointer)

//go:wasmimport router:guest/fields@1.1.0 find-many
func hostFindMany(names, nameCount, first uint32, result unsafe.Pointer)

//go:wasmimport router:guest/fields@1.1.0 unescape
func hostUnescape(json string, result unsafe.Pointer)

func lowerNames(names []string) (address, count uint32) {
	list := allocate(8 * len(names))
	for i, name := range names {
		list.putText(8*i, name)
	}
	return list.address(), uint32(len(names))
}

func readOptionalText(option block) string {
	if option[0] == 0 {
		return ""
	}
	return option.text(4)
}

func findField(value []byte, names []string) (string, error) {
	return ask(func(result unsafe.Pointer) {
		address, count := lowerNames(names)
		hostFind(string(value), address, count, result)
	}, readOptionalText)
}

func findFields(names []string, first uint32) string {
	return askSurely(func(result unsafe.Pointer) {
		address, count := lowerNames(names)
		hostFindMany(address, count, first, result)
	}, func(text block) string { return text.text(0) })
}

func unescape(raw string) string {
	return askSurely(func(result unsafe.Pointer) { hostUnescape(raw, result) }, readOptionalText)
}

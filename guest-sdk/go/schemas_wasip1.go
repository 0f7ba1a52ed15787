// Calls the contract's schemas interface.

package router

import (
	"errors"
	"unsafe"
)

//go:wasmimport router:guest/schemas@1.1.0 by-id
func hostSchemaByID(id int32, result unsafe.Pointer)

//go:wasmimport router:guest/schemas@1.1.0 by-guid
func hostSchemaByGUID(guid string, result unsafe.Pointer)

//go:wasmimport router:guest/schemas@1.1.0 latest
func hostLatestSchema(subject string, result unsafe.Pointer)

//go:wasmimport router:guest/schemas@1.1.0 register
func hostRegisterSchema(subject, format, text string, result unsafe.Pointer)

// ask makes a call whose result the router allocates here, and reads it unless it is a failure.
func ask[T any](call func(unsafe.Pointer), read func(block) T) (answer T, err error) {
	defer pauseCollector()()
	defer release(len(held))
	result := allocate(32)
	call(unsafe.Pointer(&result[0]))
	if result[0] != 0 {
		return answer, errors.New(result.text(4))
	}
	return read(result[4:]), nil
}

func readSchema(found block) Schema {
	schema := Schema{ID: int32(found.uint32(0)), Format: found.text(4), Text: found.text(12)}
	references := blockAt(found.uint32(20), 16*found.uint32(24))
	for at := 0; at < len(references); at += 16 {
		schema.References = append(schema.References, SchemaReference{references.text(at), references.text(at + 8)})
	}
	return schema
}

func schemaByID(id int32) (Schema, error) {
	return ask(func(result unsafe.Pointer) { hostSchemaByID(id, result) }, readSchema)
}

func schemaByGUID(guid string) (Schema, error) {
	return ask(func(result unsafe.Pointer) { hostSchemaByGUID(validText(guid), result) }, readSchema)
}

func latestSchema(subject string) (Schema, error) {
	return ask(func(result unsafe.Pointer) { hostLatestSchema(validText(subject), result) }, readSchema)
}

func registerSchema(subject, format, text string) (int32, error) {
	call := func(result unsafe.Pointer) {
		hostRegisterSchema(validText(subject), validText(format), validText(text), result)
	}
	return ask(call, func(id block) int32 { return int32(id.uint32(0)) })
}

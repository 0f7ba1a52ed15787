// Calls the contract's host interface.

package router

import "unsafe"

//go:wasmimport router:guest/host@1.1.0 log
func hostLog(level uint32, text string)

//go:wasmimport router:guest/host@1.1.0 count
func hostCount(name string, labels, labelCount uint32, amount uint64)

//go:wasmimport router:guest/host@1.1.0 now
func now() int64

//go:wasmimport router:guest/host@1.1.0 declare-topic
func hostDeclareTopic(topic string)

//go:wasmimport router:guest/host@1.1.0 partition-count
func hostPartitionCount(topic string, result unsafe.Pointer)

//go:wasmimport router:guest/host@1.1.0 is-explaining
func hostIsExplaining() bool

//go:wasmimport router:guest/host@1.1.0 explain
func hostExplain(text string)

func explain(text string) { hostExplain(validText(text)) }

func log(level uint32, text string) { hostLog(level, validText(text)) }

func declareTopic(topic string) { hostDeclareTopic(validText(topic)) }

func count(name string, amount uint64, labels Labels) {
	mark := len(held)
	list := allocate(16 * len(labels))
	at := 0
	for label, value := range labels {
		list.putText(at, label)
		list.putText(at+8, value)
		at += 16
	}
	hostCount(validText(name), list.address(), uint32(len(labels)), amount)
	release(mark)
}

func partitionCount(topic string) (int, error) {
	call := func(result unsafe.Pointer) { hostPartitionCount(validText(topic), result) }
	return ask(call, func(count block) int { return int(count.uint32(0)) })
}

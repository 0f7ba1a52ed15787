// Implements the contract's batch-interceptor world with the exported module.

package router

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// The sizes of the contract's types.
const (
	outcomeSize         = 16
	editSize            = 32
	positionSize        = 24
	acknowledgementSize = 104
)

// call runs the user's code. What the router passed in must have been made into Go values by now.
// Results are laid out afterwards, when nothing is collected until the next call.
func call(run func()) {
	defer reportPanic()
	release(0)
	withCollector(run)
}

// reportPanic says what happened in one line, where a stack dump would push it out of the trap's report.
func reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	place := ""
	for depth := 2; place == ""; depth++ {
		pc, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if !strings.HasPrefix(runtime.FuncForPC(pc).Name(), "runtime.") {
			place = fmt.Sprintf(" at %s:%d", file, line)
		}
	}
	log(levelError, fmt.Sprintf("panic%s: %v", place, cause))
	os.Exit(2)
}

//go:wasmexport router:guest/lifecycle@1.1.0#configure
func configure(address, length uint32) uint32 {
	config := blockAt(address, length)
	var failure *string
	call(func() {
		if exported.Configure != nil {
			if err := exported.Configure(config); err != nil {
				message := err.Error()
				failure = &message
			}
		}
	})
	result := allocate(12)
	if failure != nil {
		result[0] = 1
		result.putText(4, *failure)
	}
	return result.address()
}

//go:wasmexport router:guest/lifecycle@1.1.0#close
func closeModule() {
	if exported.Close != nil {
		call(exported.Close)
	}
}

//go:wasmexport router:guest/batching@1.1.0#hooks
func hooks() uint32 {
	m := exported
	var used []byte
	for hook, isSet := range []bool{m.OnConsume != nil, m.Route != nil, m.OnSend != nil, m.OnAcknowledgement != nil, m.OnCommit != nil} {
		if isSet {
			used = append(used, byte(hook))
		}
	}
	result := allocate(8)
	result.putBytes(0, used)
	return result.address()
}

//go:wasmexport router:guest/batching@1.1.0#process
func process(hook, topicAt, topicLength uint32, partition int32, namesAt, nameCount, count, dataAt, dataLength uint32) uint32 {
	batch := unpacker{
		topic:        string(blockAt(topicAt, topicLength)),
		partition:    partition,
		destinations: liftList(namesAt, nameCount, 8, func(name block) string { return name.text(0) }),
		data:         reader(blockAt(dataAt, dataLength)),
	}
	var outcomes []outcome
	var choices []uint32
	call(func() {
		outcomes, choices = decide([]Hook{exported.OnConsume, exported.Route, exported.OnSend}[hook], batch, count)
	})
	result := allocate(16)
	lowerList(result, 0, outcomes, outcomeSize, lowerOutcome)
	lowerList(result, 8, choices, 4, func(b block, choice uint32) { b.putUint32(0, choice) })
	return result.address()
}

//go:wasmexport router:guest/acknowledging@1.1.0#on-acknowledgement
func onAcknowledgement(address, count uint32) {
	acknowledgements := liftList(address, count, acknowledgementSize, liftAcknowledgement)
	call(func() { exported.OnAcknowledgement(acknowledgements) })
}

//go:wasmexport router:guest/committing@1.1.0#on-commit
func onCommit(address, count uint32) {
	offsets := liftList(address, count, positionSize, liftPosition)
	call(func() { exported.OnCommit(offsets) })
}

func liftList[T any](address, count, size uint32, lift func(block) T) []T {
	items := make([]T, count)
	for i := range count {
		items[i] = lift(blockAt(address+i*size, size))
	}
	return items
}

func lowerList[T any](b block, at int, items []T, size int, lower func(block, T)) {
	list := allocate(len(items) * size)
	for i, item := range items {
		lower(list[i*size:], item)
	}
	b.putList(at, list, len(items))
}

func liftPosition(b block) Position {
	return Position{b.text(0), int32(b.uint32(8)), b.int64(16)}
}

func liftAcknowledgement(b block) Acknowledgement {
	optional := func(at int, value int64) int64 {
		if b[at] == 0 {
			return -1
		}
		return value
	}
	acknowledgement := Acknowledgement{
		Source:    liftPosition(b),
		Topic:     b.text(24),
		Partition: int32(optional(32, int64(b.uint32(36)))),
		Offset:    optional(40, b.int64(48)),
		Timestamp: optional(56, b.int64(64)),
		KeySize:   optional(72, int64(b.uint32(76))),
		ValueSize: optional(80, int64(b.uint32(84))),
	}
	if b[88] != 0 {
		acknowledgement.Err = errors.New(b.text(92))
	}
	return acknowledgement
}

func lowerOutcome(b block, o outcome) {
	if o.failure != nil {
		b[0] = 1
		b.putText(4, *o.failure)
		return
	}
	b[4] = byte(o.verdict.kind)
	switch o.verdict.kind {
	case forward, deadLetter:
		b.putText(8, o.verdict.text)
	case emit:
		lowerList(b, 8, o.verdict.copies, 8, func(b block, c Copy) { lowerList(b, 0, c.edits, editSize, lowerEdit) })
	}
}

func lowerEdit(b block, e edit) {
	b[0] = byte(e.kind)
	switch e.kind {
	case editTopic, editRemoveHeader:
		b.putText(8, e.text)
	case editPartition, editTimestamp:
		binary.LittleEndian.PutUint64(b[8:], uint64(e.number))
	case editPartitionBy, editKey, editValue:
		b.putBytes(8, e.bytes)
	case editAddHeader:
		b.putText(8, e.text)
		if e.bytes != nil {
			b[16] = 1
			b.putBytes(20, e.bytes)
		}
	}
}

package router

import (
	"encoding/json"
	"slices"
)

// The values of both kinds are the contract's.
type (
	verdictKind uint8
	editKind    uint8
)

const (
	keep verdictKind = iota
	discard
	forward
	emit
	deadLetter
)

const (
	editTopic        editKind = 0
	editPartition    editKind = 1
	editPartitionBy  editKind = 2
	editAnyPartition editKind = 3
	editTimestamp    editKind = 4
	editKey          editKind = 5
	editClearKey     editKind = 7
	editValue        editKind = 8
	editClearValue   editKind = 10
	editAddHeader    editKind = 11
	editRemoveHeader editKind = 13
)

// Verdict is what a hook decides. Its zero value is Keep.
type Verdict struct {
	kind   verdictKind
	text   string
	copies []Copy
}

var (
	// Keep carries on unchanged.
	Keep = Verdict{kind: keep}
	// Discard discards on purpose.
	Discard = Verdict{kind: discard}
)

// KeepIf is Keep or Discard.
func KeepIf(condition bool) Verdict {
	if condition {
		return Keep
	}
	return Discard
}

// Forward carries on unchanged, headed for this topic.
func Forward(topic string) Verdict {
	return Verdict{kind: forward, text: topic}
}

// DeadLetter writes the record as it was read to the dead-letter topic.
func DeadLetter(reason string) Verdict {
	return Verdict{kind: deadLetter, text: reason}
}

// Emit carries on as these copies, in this order.
func Emit(copies ...Copy) Verdict {
	return Verdict{kind: emit, copies: copies}
}

type edit struct {
	kind   editKind
	text   string
	bytes  []byte
	number int64
}

// Copy is the changes to one copy, which apply in order. What none touches stays byte for byte.
// Each method returns a new Copy.
type Copy struct {
	edits []edit
	err   error
}

func (c Copy) with(e edit) Copy {
	// The bytes are sent after the whole batch, by when a hook may have reused its buffer.
	e.bytes = slices.Clone(e.bytes)
	return Copy{append(slices.Clip(c.edits), e), c.err}
}

// Topic sets the destination.
func (c Copy) Topic(topic string) Copy { return c.with(edit{kind: editTopic, text: topic}) }

// Partition names the partition.
func (c Copy) Partition(number int32) Copy {
	return c.with(edit{kind: editPartition, number: int64(number)})
}

// PartitionBy chooses the partition by the hash of these bytes, which are not sent.
func (c Copy) PartitionBy(bytes []byte) Copy {
	return c.with(edit{kind: editPartitionBy, bytes: bytes})
}

// AnyPartition lets the router choose. Order is not kept.
func (c Copy) AnyPartition() Copy { return c.with(edit{kind: editAnyPartition}) }

// Timestamp sets the time, in milliseconds since the Unix epoch.
func (c Copy) Timestamp(milliseconds int64) Copy {
	return c.with(edit{kind: editTimestamp, number: milliseconds})
}

// Key sets the key, which then decides the partition. With nil, the key is null.
func (c Copy) Key(key []byte) Copy {
	if key == nil {
		return c.with(edit{kind: editClearKey})
	}
	return c.with(edit{kind: editKey, bytes: key})
}

// KeyText sets the key to this text.
func (c Copy) KeyText(key string) Copy { return c.with(edit{kind: editKey, bytes: []byte(key)}) }

// Value sets the value. With nil, the copy is a tombstone.
func (c Copy) Value(value []byte) Copy {
	if value == nil {
		return c.with(edit{kind: editClearValue})
	}
	return c.with(edit{kind: editValue, bytes: value})
}

// ValueText sets the value to this text.
func (c Copy) ValueText(value string) Copy {
	return c.with(edit{kind: editValue, bytes: []byte(value)})
}

// JSON sets the value to this, as JSON. If it cannot be encoded, the record fails.
func (c Copy) JSON(value any) Copy {
	bytes, err := json.Marshal(value)
	if err != nil {
		return Copy{c.edits, err}
	}
	return c.Value(bytes)
}

// AddHeader adds a header after the others, even if one has the same name. With nil, its value is null.
func (c Copy) AddHeader(name string, value []byte) Copy {
	return c.with(edit{kind: editAddHeader, text: name, bytes: value})
}

// SetHeader replaces every header of this name with one.
func (c Copy) SetHeader(name, text string) Copy {
	return c.RemoveHeader(name).AddHeader(name, []byte(text))
}

// RemoveHeader removes every header of this name.
func (c Copy) RemoveHeader(name string) Copy { return c.with(edit{kind: editRemoveHeader, text: name}) }

package router

import (
	"encoding/json"
	"errors"
)

// Record is one record, with the changes that earlier hooks made. Only a verdict changes it further.
type Record struct {
	// Position is where it was read.
	Position
	// Timestamp is in milliseconds since the Unix epoch, or -1.
	Timestamp int64
	// Destination is the topic that it is headed for so far, if any.
	Destination string
	// DestinationPartition is the partition that an earlier edit named, or -1.
	DestinationPartition int32
	// Key and Value are nil for null, which is not the same as empty.
	Key, Value []byte
	// Headers are in their order. Names can repeat.
	Headers []Header

	origin origin
}

// Header is one header. Its Value is nil for null.
type Header struct {
	Name  string
	Value []byte
}

// IsTombstone reports whether the value is null.
func (r *Record) IsTombstone() bool {
	return r.Value == nil
}

// JSON parses the value into target. It fails on a tombstone.
func (r *Record) JSON(target any) error {
	if r.IsTombstone() {
		return errors.New("the record is a tombstone, so it has no value; check IsTombstone first")
	}
	return json.Unmarshal(r.Value, target)
}

// Header returns the text of the last header with this name, or "".
func (r *Record) Header(name string) string {
	for i := len(r.Headers) - 1; i >= 0; i-- {
		if r.Headers[i].Name == name {
			return string(r.Headers[i].Value)
		}
	}
	return ""
}

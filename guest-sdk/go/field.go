package router

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unsafe"
)

// Field is what [Record.Field] found, which may be nothing.
//
// Each method with two results gives false if the field is missing or of another type.
type Field struct {
	raw string
}

// Field finds one field of a JSON value. It is far faster than [Record.JSON].
//
// The path is names and array indexes joined by dots, such as "items.0.price". Malformed JSON is an error,
// wherever in the value it is. A tombstone has no fields. Of repeated names the last wins.
//
// It does not see bytes that were changed in place, so give Value a new slice to change it.
func (r *Record) Field(path string) (Field, error) {
	return r.find(pathName{dotted: path}, func() []string { return strings.Split(path, ".") })
}

// FieldAt is [Record.Field], for names that contain dots.
func (r *Record) FieldAt(names ...string) (Field, error) {
	return r.find(pathName{listed: "." + string(packKeys(names))}, func() []string { return names })
}

// Exists is true also for null.
func (f Field) Exists() bool { return f.raw != "" }

// IsNull reports whether it is there and is null.
func (f Field) IsNull() bool { return f.raw == "null" }

// Text returns a string's text.
func (f Field) Text() (string, bool) {
	switch {
	case !strings.HasPrefix(f.raw, `"`):
		return "", false
	case strings.IndexByte(f.raw, '\\') >= 0:
		return unescape(f.raw), true
	}
	// A text that the module keeps must not keep the answers for its whole batch.
	return strings.Clone(f.raw[1 : len(f.raw)-1]), true
}

// Is reports whether it is a string with this text.
func (f Field) Is(text string) bool {
	if strings.HasPrefix(f.raw, `"`) && strings.IndexByte(f.raw, '\\') < 0 {
		return f.raw[1:len(f.raw)-1] == text
	}
	own, isText := f.Text()
	return isText && own == text
}

// Bool returns true or false.
func (f Field) Bool() (bool, bool) { return f.raw == "true", f.raw == "true" || f.raw == "false" }

// Int gives false also for a number with a fraction or an exponent, or one that does not fit.
func (f Field) Int() (int64, bool) { return orZero(strconv.ParseInt(f.raw, 10, 64)) }

// Uint is Int, for numbers from 0 to 2^64 - 1.
func (f Field) Uint() (uint64, bool) { return orZero(strconv.ParseUint(f.raw, 10, 64)) }

// Float returns the nearest number, which may be infinite.
func (f Field) Float() (float64, bool) {
	number, err := strconv.ParseFloat(f.raw, 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}

// Raw returns its JSON text, exactly as written, or "" if it is missing.
func (f Field) Raw() string { return strings.Clone(f.raw) }

// JSON parses it into target. A missing field reads as null.
func (f Field) JSON(target any) error {
	if !f.Exists() {
		f.raw = "null"
	}
	return json.Unmarshal([]byte(f.raw), target)
}

func orZero[T any](number T, err error) (T, bool) {
	if err != nil {
		var zero T
		return zero, false
	}
	return number, true
}

type pathName struct{ dotted, listed string }

// answers are the router's for one path, from the record first on.
type answers struct {
	first uint32
	raws  []string
}

// origin ties a record to its batch, for which the router finds a field in one call.
type origin struct {
	batch *remembered
	index uint32
	value []byte
}

func (r *Record) find(name pathName, names func() []string) (Field, error) {
	if r.IsTombstone() {
		return Field{}, nil
	}
	batch, index, given := r.origin.batch, r.origin.index, r.origin.value
	if batch == nil || batch != inHand || len(r.Value) != len(given) || unsafe.SliceData(r.Value) != unsafe.SliceData(given) {
		raw, err := findField(r.Value, names())
		return Field{raw}, err
	}
	known := batch.answers[name]
	if index < known.first || index-known.first >= uint32(len(known.raws)) {
		known = answers{index, strings.Split(findFields(names(), index), "\x00")}
		batch.answers[name] = known
	}
	raw := known.raws[index-known.first]
	if why, isError := strings.CutPrefix(raw, "!"); isError {
		return Field{}, errors.New(why)
	}
	return Field{raw}, nil
}

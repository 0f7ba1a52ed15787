package router

import (
	"encoding/binary"
	"math"
)

const never = math.MaxInt64

type entry struct {
	expires int64
	value   []byte
}

type tableKey struct{ table, key string }

// remembered is what one batch has read of its fields, the tables and the state, and what it has written.
// The writes go to the router together, when the batch is done.
type remembered struct {
	record  uint32
	answers map[pathName]answers
	values  map[tableKey][]byte
	times   []int64
	entries map[string]entry
	writes  []byte
	// The last record that wrote, and where its writes begin.
	lastWriter uint32
	lastStart  int
}

var inHand *remembered

// current remembers nothing outside a hook that decides, where the router refuses any use of the state.
func current() *remembered {
	if inHand == nil {
		return &remembered{}
	}
	return inHand
}

func appendBytes(packed, bytes []byte) []byte {
	if bytes == nil {
		return binary.LittleEndian.AppendUint32(packed, math.MaxUint32)
	}
	return append(binary.LittleEndian.AppendUint32(packed, uint32(len(bytes))), bytes...)
}

func packKeys(keys []string) (packed []byte) {
	for _, key := range keys {
		packed = append(binary.LittleEndian.AppendUint32(packed, uint32(len(key))), key...)
	}
	return packed
}

func (r *remembered) prefetchValues(table string, keys []string) error {
	answer, err := lookupMany(table, packKeys(keys))
	if r.values == nil {
		r.values = make(map[tableKey][]byte, len(keys))
	}
	for i := 0; len(answer) > 0; i++ {
		name, value := tableKey{table, keys[i]}, answer.bytes()
		if _, isKnown := r.values[name]; !isKnown {
			r.values[name] = value
		}
	}
	return err
}

func (r *remembered) time() int64 {
	if r.times == nil {
		r.times = times()
	}
	return r.times[r.record]
}

func (r *remembered) remember(key string, e entry) {
	if r.entries == nil {
		r.entries = map[string]entry{}
	}
	r.entries[key] = e
}

func (r *remembered) prefetchEntries(keys []string) {
	answer := getMany(packKeys(keys))
	for i := 0; len(answer) > 0; i++ {
		found := entry{answer.int64(), answer.bytes()}
		if _, isKnown := r.entries[keys[i]]; !isKnown {
			r.remember(keys[i], found)
		}
	}
}

func (r *remembered) write(key string, value []byte, lifetime int64) {
	time := r.time()
	expires := time + min(lifetime, never-time)
	if len(r.writes) == 0 || r.lastWriter != r.record {
		r.lastWriter, r.lastStart = r.record, len(r.writes)
	}
	r.writes = binary.LittleEndian.AppendUint32(r.writes, r.record)
	r.writes = binary.LittleEndian.AppendUint64(r.writes, uint64(expires))
	r.writes = appendBytes(append(r.writes, packKeys([]string{key})...), value)
	r.remember(key, entry{expires, value})
}

func (r *remembered) takeBackRecord() {
	if len(r.writes) > 0 && r.lastWriter == r.record {
		r.writes = r.writes[:r.lastStart]
		r.handOver()
	}
}

func (r *remembered) handOver() {
	if len(r.writes) > 0 {
		writeMany(r.writes)
	}
	r.writes, r.entries = r.writes[:0], nil
}

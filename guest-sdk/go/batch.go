package router

import (
	"encoding/binary"
	"slices"
)

// reader unpacks the contract's batch.
type reader []byte

func (r *reader) take(length int) []byte {
	// With no spare capacity, an append in a hook cannot overwrite the next record.
	taken := (*r)[:length:length]
	*r = (*r)[length:]
	return taken
}

func (r *reader) int32() int32 { return int32(binary.LittleEndian.Uint32(r.take(4))) }

func (r *reader) int64() int64 { return int64(binary.LittleEndian.Uint64(r.take(8))) }

func (r *reader) bytes() []byte {
	length := r.int32()
	if length < 0 {
		return nil
	}
	return r.take(int(length))
}

// unpacker makes a batch's records, with few allocations.
type unpacker struct {
	topic        string
	partition    int32
	destinations []string
	data         reader
	index        uint32
	records      []Record
	headers      []Header
	// Those of the last record. The next mostly has the same.
	names []string
}

const allocatedAtOnce = 64

func (u *unpacker) next() *Record {
	if len(u.records) == 0 {
		u.records = make([]Record, allocatedAtOnce)
	}
	record, data := &u.records[0], &u.data
	u.records = u.records[1:]
	record.Position, record.Timestamp = Position{u.topic, u.partition, data.int64()}, data.int64()
	if destination := data.int32(); destination >= 0 {
		record.Destination = u.destinations[destination]
	}
	record.DestinationPartition = data.int32()
	record.Key = data.bytes()
	record.Value = data.bytes()
	record.Headers = u.unpackHeaders(data.bytes())
	record.origin = origin{inHand, u.index, record.Value}
	u.index++
	return record
}

func (u *unpacker) unpackHeaders(packed reader) []Header {
	if len(packed) == 0 {
		return nil
	}
	if cap(u.headers) <= len(u.names) {
		u.headers = make([]Header, 0, len(u.names)+2*allocatedAtOnce)
	}
	headers := u.headers
	for i := 0; len(packed) > 0; i++ {
		name := packed.bytes()
		if i == len(u.names) {
			u.names = append(u.names, "")
		}
		if u.names[i] != string(name) {
			u.names[i] = string(name)
		}
		headers = append(headers, Header{u.names[i], packed.bytes()})
	}
	u.headers, u.names = headers[len(headers):], u.names[:len(headers)]
	return slices.Clip(headers)
}

type outcome struct {
	verdict Verdict
	// failure is the message of the hook's error, if it gave one.
	failure *string
}

// decide returns the distinct outcomes, and an index into them for each record.
func decide(hook Hook, batch unpacker, count uint32) ([]outcome, []uint32) {
	outcomes := []outcome{keep: {verdict: Keep}, discard: {verdict: Discard}}
	choices, forwards := make([]uint32, 0, count), map[string]uint32{}
	inHand = &remembered{answers: map[pathName]answers{}}
	if exported.OnBatch != nil {
		var records []*Record
		for rest := batch; len(rest.data) > 0; {
			records = append(records, rest.next())
		}
		exported.OnBatch(records)
	}
	for ; len(batch.data) > 0; inHand.record++ {
		verdict, err := hook(batch.next())
		for _, c := range verdict.copies {
			if err == nil {
				err = c.err
			}
		}
		switch {
		case err != nil:
			message := err.Error()
			outcomes = append(outcomes, outcome{failure: &message})
			inHand.takeBackRecord()
		case verdict.kind == keep || verdict.kind == discard:
			choices = append(choices, uint32(verdict.kind))
			continue
		case verdict.kind == forward:
			if choice, isKnown := forwards[verdict.text]; isKnown {
				choices = append(choices, choice)
				continue
			}
			forwards[verdict.text] = uint32(len(outcomes))
			fallthrough
		default:
			outcomes = append(outcomes, outcome{verdict: verdict})
		}
		choices = append(choices, uint32(len(outcomes)-1))
	}
	inHand.handOver()
	// A record that the module keeps refers to it.
	*inHand, inHand = remembered{}, nil
	return outcomes, choices
}

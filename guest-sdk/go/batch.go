package router

import "encoding/binary"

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

func (r *reader) record(topic string, partition int32, destinations []string) *Record {
	record := &Record{Position: Position{topic, partition, r.int64()}, Timestamp: r.int64()}
	if destination := r.int32(); destination >= 0 {
		record.Destination = destinations[destination]
	}
	record.DestinationPartition = r.int32()
	record.Key = r.bytes()
	record.Value = r.bytes()
	for headers := reader(r.bytes()); len(headers) > 0; {
		record.Headers = append(record.Headers, Header{string(headers.bytes()), headers.bytes()})
	}
	return record
}

type outcome struct {
	verdict Verdict
	// failure is the message of the hook's error, if it gave one.
	failure *string
}

// decide returns the distinct outcomes, and an index into them for each record.
func decide(hook Hook, topic string, partition int32, destinations []string, data reader) ([]outcome, []uint32) {
	outcomes := []outcome{keep: {verdict: Keep}, discard: {verdict: Discard}}
	var choices []uint32
	inHand = &remembered{}
	if exported.OnBatch != nil {
		var records []*Record
		for rest := data; len(rest) > 0; {
			records = append(records, rest.record(topic, partition, destinations))
		}
		exported.OnBatch(records)
	}
	for ; len(data) > 0; inHand.record++ {
		verdict, err := hook(data.record(topic, partition, destinations))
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
		default:
			outcomes = append(outcomes, outcome{verdict: verdict})
		}
		choices = append(choices, uint32(len(outcomes)-1))
	}
	inHand.handOver()
	inHand = nil
	return outcomes, choices
}

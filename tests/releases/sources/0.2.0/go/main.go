package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"wasm-router/router"
)

var state router.State

func configure(text []byte) error {
	state = router.DeclareState()
	var config struct{ Greeting string }
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	if config.Greeting == "goodbye" {
		return errors.New("no goodbyes")
	}
	router.Infof("configured with %s", config.Greeting)
	return nil
}

func length(data []byte) int {
	if data == nil {
		return -1
	}
	return len(data)
}

func describe(r *router.Record) string {
	text := fmt.Sprintf("%s %d %d %d %d %d", r.Topic, r.Partition, r.Offset, r.Timestamp, length(r.Key), length(r.Value))
	for _, header := range r.Headers {
		text += fmt.Sprintf(" %s:%d", header.Name, length(header.Value))
	}
	return text
}

func describeField(field router.Field) string {
	if text, ok := field.Text(); ok && field.Is(text) {
		return "text " + text
	} else if whole, ok := field.Int(); ok {
		return fmt.Sprint("one less than ", whole+1)
	} else if number, ok := field.Float(); ok {
		return fmt.Sprint(number*4, " quarters as ", field.Raw())
	} else if truth, ok := field.Bool(); ok {
		return fmt.Sprint("true or false ", truth)
	} else if field.IsNull() {
		return "null"
	} else if field.Exists() {
		return "json " + field.Raw()
	}
	return "missing"
}

var kept *router.Record

func onBatch(records []*router.Record) {
	var keys []string
	for _, record := range records {
		if record.Header("prefetch") != "" {
			keys = append(keys, string(record.Key))
		}
	}
	if len(keys) > 0 {
		state.Prefetch(keys)
		_ = router.Table("names").Prefetch(keys)
	}
}

func swap(record *router.Record) (router.Verdict, error) {
	key := string(record.Key)
	before := state.Get(key)
	switch {
	case record.IsTombstone():
		state.Remove(key)
	case record.Header("briefly") != "":
		state.PutFor(key, record.Value, time.Minute)
	default:
		state.Put(key, record.Value)
	}
	if string(record.Value) == "fail" {
		return router.Keep, errors.New("broken on purpose")
	}
	return router.Emit(router.Copy{}.Value(before).Timestamp(state.Time())), nil
}

var garbage []byte

func route(record *router.Record) (router.Verdict, error) {
	var c router.Copy
	switch record.Header("do") {
	case "field":
		field, err := record.Field(record.Header("path"))
		return router.Emit(c.ValueText(describeField(field))), err
	case "field-at":
		field, err := record.FieldAt(strings.Split(record.Header("path"), "/")...)
		return router.Emit(c.ValueText(describeField(field))), err
	case "remember":
		kept = record
	case "recall":
		own, _ := record.Field("a")
		earlier, _ := kept.Field("a")
		record.Value = []byte(`{"a":3}`)
		changed, _ := record.Field("a")
		return router.Emit(c.ValueText(earlier.Raw() + own.Raw() + changed.Raw())), nil
	case "swap":
		return swap(record)
	case "lookup":
		value, err := router.Table(record.Value).Lookup(string(record.Key))
		return router.Emit(c.Value(value)), err
	case "table-settings":
		settings, err := router.Table(record.Value).Settings()
		return router.Emit(c.Value(settings)), err
	case "discard":
		return router.Discard, nil
	case "forward":
		return router.Forward("elsewhere"), nil
	case "dead-letter":
		return router.DeadLetter("unwanted"), nil
	case "fail":
		return router.Keep, errors.New("broken on purpose ✗")
	case "nothing":
		return router.Emit(), nil
	case "describe":
		return router.Emit(c.ValueText(describe(record))), nil
	case "reverse":
		reversed := slices.Clone(record.Value)
		slices.Reverse(reversed)
		return router.Emit(c.Key(record.Value).Value(reversed)), nil
	case "now":
		return router.Emit(c.JSON(router.Now())), nil
	case "language-clock":
		return router.Emit(c.JSON(time.Now().Unix())), nil
	case "explain":
		router.Explain("%s", record.Value)
		return router.Keep, nil
	case "partitions":
		count, err := router.PartitionCount(string(record.Value))
		return router.Emit(c.JSON(count)), err
	case "schemas":
		found, err := router.LatestSchema(string(record.Value))
		if err != nil {
			return router.Emit(), err
		}
		id, _ := router.RegisterSchema("s", "AVRO", found.Text)
		found, _ = router.SchemaByGUID("0a1b2c3d-0000-4000-8000-00000000beef")
		if found.ID == id {
			found, err = router.SchemaByID(id)
		}
		text := fmt.Sprintf("%d %s %s %s %s", found.ID, found.Format, found.Text, found.References[0].Name, found.References[0].Text)
		return router.Emit(c.ValueText(text)), err
	case "split":
		first := c.Topic("first").Partition(4).Timestamp(1_700_000_000_001).KeyText("ключ").ValueText("значение")
		return router.Emit(
			first.RemoveHeader("do").RemoveHeader("consumed").SetHeader("h", "3").AddHeader("n", nil),
			c.Topic("hashed").PartitionBy([]byte("mk-123456")).Key(nil).Value(nil),
			c.Topic("spread").AnyPartition().KeyText("").Value([]byte{}),
		), nil
	case "panic":
		return router.Forward(record.Headers[99].Name), nil
	case "reuse":
		garbage = append(garbage[:0], record.Value...)
		return router.Emit(c.Value(garbage)), nil
	case "litter":
		for range 1000 {
			garbage = make([]byte, 1<<20)
		}
		return router.Emit(c.Value(record.Value)), nil
	}
	return router.Keep, nil
}

func onSend(record *router.Record) (router.Verdict, error) {
	if record.Destination == "" {
		record.Destination = "nowhere"
	}
	return router.Emit(router.Copy{}.AddHeader("sent", []byte(record.Destination))), nil
}

func place(p router.Position) string { return fmt.Sprintf("%s/%d/%d", p.Topic, p.Partition, p.Offset) }

func init() {
	router.Export(router.Module{
		Configure: configure,
		OnBatch:   onBatch,
		OnConsume: func(record *router.Record) (router.Verdict, error) {
			return router.Emit(router.Copy{}.AddHeader("consumed", []byte(record.Topic))), nil
		},
		Route:  route,
		OnSend: onSend,
		OnAcknowledgement: func(acknowledgements []router.Acknowledgement) {
			for _, it := range acknowledgements {
				to := place(router.Position{Topic: it.Topic, Partition: it.Partition, Offset: it.Offset})
				fmt.Printf("acknowledged %s as %s with %d+%d bytes\n", place(it.Source), to, it.KeySize, it.ValueSize)
				router.Count("acknowledged", 1, router.Labels{"topic": it.Topic})
			}
		},
		OnCommit: func(offsets []router.Position) {
			for _, position := range offsets {
				router.Infof("committed %s", place(position))
			}
		},
		Close: func() { router.Infof("closed") },
	})
}

func main() {}

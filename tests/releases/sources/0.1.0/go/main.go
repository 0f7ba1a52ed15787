package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"wasm-router/router"
)

func configure(text []byte) error {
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

var garbage []byte

func route(record *router.Record) (router.Verdict, error) {
	var c router.Copy
	switch record.Header("do") {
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
	case "partitions":
		count, err := router.PartitionCount(string(record.Value))
		return router.Emit(c.JSON(count)), err
	case "schemas":
		found, err := router.LatestSchema(string(record.Value))
		if err != nil {
			return router.Emit(), err
		}
		id, _ := router.RegisterSchema("s", "AVRO", found.Text)
		found, err = router.SchemaByID(id)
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

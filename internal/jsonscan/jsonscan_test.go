package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var findTests = []struct {
	text, pointer, want string
	err                 error
}{
	{` {"id" : "a" } `, "/id", `"a"`, nil},
	{"\ufeff" + `{"id":12345678901234567890.0}`, "/id", `12345678901234567890.0`, nil},
	{` [1, 2] `, "", `[1, 2]`, nil},
	{`{"a":[0,{"b/~":{"c":null}}]}`, "/a/1/b~1~0", `{"c":null}`, nil},
	{`{"~1":1,"/":2}`, "/~01", `1`, nil},
	{`{"":{"":7}}`, "//", `7`, nil},
	{`{"\u0069d":1}`, "/id", `1`, nil},
	{`{"x":1,"x":2,"y":{"id":1,"id":2},"id":3}`, "/id", `3`, nil},
	{`{"note":"\ud83d` + "\xe9" + `","id":3}`, "/id", `3`, nil},
	{`{"ID":1}`, "/id", ``, nil},
	{`{"a":5}`, "/a/b", ``, nil},
	{`[1,2]`, "/01", ``, nil},
	{nested(MaxDepth), "/id", ``, nil},
	{`{"id":1,"id":1}`, "/id", ``, ErrTwice},
	{`{"id":1,"\u0069d":2}`, "/id", ``, ErrTwice},
	{`{"Id":1,"id":2}`, "/id", ``, ErrTwice},
	{`{"events":1,"event` + "\u017f" + `":2}`, "/events", ``, ErrTwice},
	{`{"a":{},"a":{"id":1}}`, "/a/id", ``, ErrTwice},
	{nested(MaxDepth + 1), "/0", ``, ErrTooDeep},
	{nested(100_000), "", ``, ErrTooDeep},
	{``, "", ``, ErrSyntax},
	{`{"id":1} {}`, "/id", ``, ErrSyntax},
	{`{"id":1,}`, "/id", ``, ErrSyntax},
	{`{"id":1`, "/id", ``, ErrSyntax},
	{`{"id":}`, "/id", ``, ErrSyntax},
	{`{1:1}`, "/id", ``, ErrSyntax},
	{`[1}`, "/0", ``, ErrSyntax},
}

func TestFind(t *testing.T) {
	for _, test := range findTests {
		if got, err := Find([]byte(test.text), test.pointer); string(got) != test.want || !errors.Is(err, test.err) {
			t.Errorf("Find(%.40q, %q) = %q, %v; want %q, %v", test.text, test.pointer, got, err, test.want, test.err)
		}
	}
}

func TestItems(t *testing.T) {
	for _, test := range []struct {
		text string
		want []string
		err  error
	}{
		{"\ufeff{\"e\": [ {\"a\":[1]} ,\r\n\"],\", 3 ]}", []string{`{"a":[1]}`, `"],"`, `3`}, nil},
		{`{"e":[]}`, nil, nil},
		{`{"e":null}`, nil, nil},
		{`{}`, nil, nil},
		{`{"e":[1,2,3,4]}`, nil, ErrTooMany},
		{`{"e":{"0":1}}`, nil, ErrNotArray},
		{`{"E":[1,2,3,4]}`, nil, ErrRespelled},
		{`{"e":[1],"e":[1,2,3,4]}`, nil, ErrTwice},
		{`{"e":[1,]}`, nil, ErrSyntax},
	} {
		spans, err := Items([]byte(test.text), "/e", 3)
		var got []string
		for _, span := range spans {
			got = append(got, test.text[span.Start:span.End])
		}
		if !slices.Equal(got, test.want) || !errors.Is(err, test.err) {
			t.Errorf("Items(%q) = %q, %v; want %q, %v", test.text, got, err, test.want, test.err)
		}
	}
}

// FuzzScan holds the scanner to encoding/json: what Semel counts is what a Go app would decode.
func FuzzScan(f *testing.F) {
	for _, test := range findTests {
		f.Add([]byte(test.text[:min(len(test.text), 1000)]))
	}
	f.Add([]byte(`{"id":[1,{"id":2},"3"],"x":0}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		text := bytes.TrimPrefix(data, []byte("\ufeff"))
		if _, err := Find(data, ""); !errors.Is(err, ErrTooDeep) && (err == nil) != json.Valid(text) {
			t.Fatalf("Find says %v, and json.Valid %t", err, json.Valid(text))
		}
		spans, err := Items(data, "/id", 0)
		if err != nil {
			return
		}
		var decoded struct {
			ID []json.RawMessage `json:"id"`
		}
		_ = json.Unmarshal(text, &decoded)
		if !json.Valid(text) || !slices.EqualFunc(spans, decoded.ID, func(s Span, item json.RawMessage) bool { return bytes.Equal(data[s.Start:s.End], item) }) {
			t.Fatalf("found %v where encoding/json has %q", spans, decoded.ID)
		}
	})
}

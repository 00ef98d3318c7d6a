package server

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"slices"
	"sync"
)

// encoding/json would go over a file's bytes four times, at a tenth of the speed
// of the pipe. So a large "data" is cut out of a request, or spliced into a response.

// dataMarker stands where the data was. It is valid base64, and no client can know it.
var dataMarker = sync.OnceValue(func() string { return rand.Text()[:24] })

// cutData returns a message with the marker in place of its first large "data", and that data.
func cutData(message []byte) (rest, data []byte, found bool) {
	const large = 16 << 10
	if len(message) < large {
		return nil, nil, false
	}
	_, after, found := bytes.Cut(message, []byte(`"data":`))
	after, isString := bytes.CutPrefix(bytes.TrimLeft(after, " "), []byte(`"`))
	encoded, tail, isWhole := bytes.Cut(after, []byte(`"`))
	if !found || !isString || !isWhole || len(encoded) < large {
		return nil, nil, false
	}
	// An escape in the string is no base64, and is left to encoding/json.
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return nil, nil, false
	}
	head := message[:len(message)-len(after)]
	return slices.Concat(head, []byte(dataMarker()+`"`), tail), data, true
}

// hasDataMarker tells whether what cutData took was the parameter "data", and not some key within another.
func hasDataMarker(params json.RawMessage) bool {
	var found struct{ Data string }
	return json.Unmarshal(params, &found) == nil && found.Data == dataMarker()
}

// bulkResult is a result whose "data" may be large. The other keys are in rest, of which there is at least one.
type bulkResult struct {
	data []byte
	rest any
}

// encodeResponse returns a response without its newline.
func encodeResponse(r response) []byte {
	bulk, isBulk := r.Result.(bulkResult)
	if !isBulk {
		return encode(r)
	}
	rest := encode(bulk.rest)
	head := `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":{"data":"`
	line := make([]byte, 0, len(head)+base64.StdEncoding.EncodedLen(len(bulk.data))+len(rest)+len("\",}\n"))
	line = append(line, head...)
	line = base64.StdEncoding.AppendEncode(line, bulk.data)
	line = append(line, `",`...)
	line = append(line, rest[1:]...)
	return append(line, '}')
}

func encode(message any) []byte {
	encoded, _ := json.Marshal(message) // every message is plain data
	return encoded
}

// input is the bytes of a request, in either form.
type input struct {
	Data []byte  `json:"data"`
	Text *string `json:"text"`
}

func (i *input) setData(data []byte) { i.Data = data }

func (i *input) bytes() ([]byte, error) {
	switch {
	case i.Text == nil:
		return i.Data, nil
	case i.Data != nil:
		return nil, invalidParams("give either data or text")
	}
	return []byte(*i.Text), nil
}

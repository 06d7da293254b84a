package caller

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	"github.com/semel/semel/internal/exchange"
	"github.com/semel/semel/internal/policy"
	"github.com/semel/semel/internal/problem"
)

// headerIDSize is how many bytes of its hash name a header caller. Ids are stored, so it must never change.
const headerIDSize = 16

// byHeader goes by the first listed header that is present, so adding a later one buys no new allowance.
type byHeader struct{ definition *policy.Caller }

func (m byHeader) identify(_ context.Context, x *exchange.Exchange) (*exchange.Caller, *problem.Problem) {
	first := ""
	for _, name := range m.definition.Headers {
		value, refusal := credential(x.Request.Header, name)
		if refusal != nil {
			return nil, refusal
		}
		if first == "" {
			first = value
		}
	}
	if first == "" {
		return nil, nil
	}
	id := hashedID(first)
	key := exchange.CallerKey(m.definition.Name, string(id[:]))
	return &exchange.Caller{ID: key[len(key)-len(id):], Key: key}, nil
}

// HeaderID returns the id of the header caller that sends a value. A bearer token may be given bare.
func HeaderID(_ *policy.Caller, value string) string {
	id := hashedID(value)
	return string(id[:])
}

// hashedID overlooks the case and spacing of a scheme, as apps do: each spelling would be a new allowance.
func hashedID(value string) (id [2 * headerIDSize]byte) {
	if token, ok := cutScheme(value, "Bearer"); ok {
		value = token
	} else if token, ok := cutScheme(value, "Token"); ok {
		value = token
	} else if pair, ok := cutScheme(value, "Basic"); ok {
		value = "Basic " + pair
	}
	sum := sumOf(value)
	hex.Encode(id[:], sum[:headerIDSize])
	return id
}

// sumOf keeps a credential of ordinary length off the heap.
func sumOf(text string) [sha256.Size]byte {
	return sha256.Sum256(append(make([]byte, 0, 256), text...))
}

package vault

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json"
)

// Export returns the secrets that text refers to, in the clear, or nil if there
// are none. It is for a supervisor that must leave them, sealed, to its successor.
func (v *Vault) Export(ctx context.Context, text string) ([]byte, error) {
	known, err := v.keptOf(ctx, text)
	if err != nil || len(known) == 0 {
		return nil, err
	}
	return json.Marshal(known)
}

// Import keeps what another vault has exported, under the same references.
func (v *Vault) Import(ctx context.Context, exported []byte) error {
	var given secrets
	if json.Unmarshal(exported, &given) != nil {
		return errors.New("the secrets are damaged") // the decoder's error may quote one
	}
	return v.keep(ctx, given)
}

// keptOf returns the secrets that text refers to and this vault keeps.
func (v *Vault) keptOf(ctx context.Context, text string) (secrets, error) {
	known := secrets{}
	for _, reference := range references().FindAllString(text, -1) {
		if err := v.lookUp(ctx, reference, known); err != nil && !errors.Is(err, errUnknown) {
			return nil, err
		}
	}
	return known, nil
}

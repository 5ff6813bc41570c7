package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
)

const membersFile = "members.json"

// Members returns the nodes that this one knew of when it last saved them. A
// node starts out knowing its supervisor, so that it need not ask the whole domain.
func (d *Dir) Members() (members []pki.Member, err error) {
	if err := d.ReadJSON(membersFile, &members); err != nil {
		return nil, err
	}
	return members, nil
}

// SaveMembers replaces what [Dir.Members] returns.
func (d *Dir) SaveMembers(members []pki.Member) error { return d.WriteJSON(membersFile, members) }

// ReadJSON decodes a file into value, which it leaves alone if there is none.
func (d *Dir) ReadJSON(name string, value any) error {
	text, err := os.ReadFile(d.File(name))
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", d.File(name), err)
	}
	return nil
}

// WriteJSON is [Dir.WriteFile] for a value.
func (d *Dir) WriteJSON(name string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.WriteFile(name, text)
}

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
	text, err := os.ReadFile(d.File(membersFile))
	if err == nil {
		err = json.Unmarshal(text, &members)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", d.File(membersFile), err)
	}
	return members, nil
}

// SaveMembers replaces what [Dir.Members] returns.
func (d *Dir) SaveMembers(members []pki.Member) error {
	text, err := json.Marshal(members)
	if err != nil {
		return err
	}
	return d.WriteFile(membersFile, text)
}

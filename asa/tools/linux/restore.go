package linux

import "github.com/tendril/tendril/asa/icon"

// Restore implements [icon.Restorer].
func (*Tool) Restore(c icon.Change) (icon.Action, error) {
	o, err := decodeObject(c.Object, c.After.Data)
	if err != nil {
		return icon.Action{}, err
	}
	return Put(o), nil
}

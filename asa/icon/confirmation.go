package icon

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
)

// ReviewIn returns the plan in a confirmation, if that is the plan which an
// approval would sign. The nodes that passed it on are not believed about that.
func ReviewIn(c a2u.Confirmation) (review Review, err error) {
	if err := json.Unmarshal(c.Context, &review); err != nil {
		return review, fmt.Errorf("read the plan of %s: %w", c.ID, err)
	}
	if !review.Matches(c.PlanDigest) {
		return review, fmt.Errorf("the plan in %s is not the one that an approval would sign: a node has altered it, or runs another version of Tendril", c.ID)
	}
	return review, nil
}

// Fingerprint shortens a plan's digest to what a person carries from reading
// the plan to approving it.
func Fingerprint(digest string) string {
	_, hash, _ := strings.Cut(digest, "@")
	return fmt.Sprintf("%.24s", hash)
}

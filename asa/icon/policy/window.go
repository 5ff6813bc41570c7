package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a router may have no zone files

	"github.com/tendril/tendril/internal/textfile"
)

// A window is a maintenance window (ICON CTL-5): hours that come round on some
// days of the week, or one span between two dates.
type window struct {
	Days []string `yaml:"days"` // on which it opens; none means all
	From string   `yaml:"from"`
	To   string   `yaml:"to"`
	Zone string   `yaml:"zone"`

	zone     *time.Location
	from, to time.Time
	once     bool
}

const (
	clockLayout = "15:04"
	dateLayout  = "2006-01-02 15:04"
)

func weekdays() []string { return []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"} }

func (w *window) compile(at textfile.Place) {
	if w == nil {
		at.Errorf(`a window needs "from" and "to"`)
		return
	}
	var err error
	if w.zone, err = time.LoadLocation(w.Zone); err != nil || w.Zone == "Local" { // which differs from node to node
		at.At("zone").Errorf("unknown time zone %.60q; write it as Europe/Paris or UTC", w.Zone)
		return
	}
	for i, day := range w.Days {
		w.Days[i] = strings.ToLower(day)
		oneOf(at.At("days").Item(i), "day", w.Days[i], weekdays())
	}
	layout, zone := clockLayout, time.UTC
	if w.once = len(w.From) > len(clockLayout); w.once {
		layout, zone = dateLayout, w.zone
	}
	var fromErr, toErr error
	w.from, fromErr = time.ParseInLocation(layout, w.From, zone)
	w.to, toErr = time.ParseInLocation(layout, w.To, zone)
	switch {
	case fromErr != nil || toErr != nil:
		at.Errorf(`write "from" and "to" both as 22:00, or both as 2027-03-01 22:00; midnight is 00:00`)
	case w.once && (len(w.Days) > 0 || !w.to.After(w.from)):
		at.Errorf("a window between two dates ends after it begins, and has no days")
	}
}

// open follows the zone's wall clock. Hours that end no later than they begin run into the next day.
func (w *window) open(t time.Time) bool {
	if w.once {
		return !t.Before(w.from) && t.Before(w.to)
	}
	t = t.In(w.zone)
	minute := func(t time.Time) int { return t.Hour()*60 + t.Minute() }
	opensOn := func(day time.Weekday) bool { return len(w.Days) == 0 || slices.Contains(w.Days, weekdays()[day%7]) }
	now, from, to := minute(t), minute(w.from), minute(w.to)
	if from < to {
		return opensOn(t.Weekday()) && from <= now && now < to
	}
	return now >= from && opensOn(t.Weekday()) || now < to && opensOn(t.Weekday()+6)
}

func (w *window) String() string {
	hours := fmt.Sprintf("from %s to %s %s", w.From, w.To, cmp.Or(w.Zone, "UTC"))
	if len(w.Days) > 0 {
		return hours + " on " + list(w.Days)
	}
	return hours
}

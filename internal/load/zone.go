package load

import (
	"cmp"
	"fmt"
	"time"
	_ "time/tzdata" // for machines without a list of their own
)

const secondsPerDay = 24 * 60 * 60

// timeZones says in which zone a file's times without an offset are.
type timeZones struct {
	stated, server *time.Location
	// ambiguous is a note on the first time that had two meanings.
	ambiguous string
}

// zoneNamed returns the zone of that name, or nil for no name. For a zone that only the engine knows it returns UTC,
// in which no time is refused.
func zoneNamed(name string) *time.Location {
	if name == "" {
		return nil
	}
	zone, _ := time.LoadLocation(name)
	return cmp.Or(zone, time.UTC)
}

// instant returns the earliest time at which clocks in the zone show reading, which is given as if in UTC.
// It refuses a reading that daylight saving skips, which the engine would silently move by an hour.
func (c *timeZones) instant(reading time.Time, column *time.Location) (time.Time, error) {
	zone := cmp.Or(c.stated, column, c.server, time.UTC)
	if zone == time.UTC {
		return reading, nil
	}
	byOffsetAt := func(near time.Time) (_ time.Time, ok bool) {
		_, offset := near.In(zone).Zone()
		t := reading.Add(-time.Duration(offset) * time.Second)
		_, actual := t.In(zone).Zone()
		return t, actual == offset
	}
	first, firstOK := byOffsetAt(reading.Add(-secondsPerDay * time.Second))
	second, secondOK := byOffsetAt(reading.Add(secondsPerDay * time.Second))
	switch {
	case !firstOK && !secondOK:
		return reading, fmt.Errorf("does not exist in %s, whose clocks skip it; --timezone names the zone of the file's times", zone)
	case !firstOK:
		return second, nil
	case secondOK && !first.Equal(second) && c.ambiguous == "":
		c.ambiguous = fmt.Sprintf("%s comes twice in %s, whose clocks go back then; each such time is read as the earlier",
			reading.Format(time.DateTime), zone)
	}
	return first, nil
}

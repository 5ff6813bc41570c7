package overview

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// What an overview holds at most.
const (
	maxOpenInAll  = 1000
	maxEndedInAll = 50
)

// merge makes one overview, as seen from self, of the members' reports.
func merge(self string, members []rpc.Member, all map[string]report) Overview {
	o, reports := Overview{Time: time.Now().UTC()}, map[string]report{}
	for _, m := range members {
		r, asked := all[m.Name]
		if !asked {
			r.problem = "no answer yet"
		}
		reports[m.Name] = r
	}
	o.Links = linksOf(reports)
	// A node that is cut off cannot say so, and its call takes a while to time out.
	if slices.ContainsFunc(o.Links, func(l Link) bool { return len(l.Down) > 0 }) {
		reached := reach(self, o.Links)
		for name, r := range reports {
			if !reached[name] && r.problem == "" {
				reports[name] = report{r.part, "no working link leads to it"}
			}
		}
		o.Links = linksOf(reports)
	}
	holds := map[[2]string]int{}
	for _, m := range members {
		r := reports[m.Name]
		o.Nodes = append(o.Nodes, Node{m.Name, m.Supervisor, r.Agents, r.Fallback, r.problem})
		o.Truncated = o.Truncated || r.Truncated
		if r.problem != "" {
			continue // what it obeys is not known
		}
		for _, h := range r.Holds {
			key := [2]string{h.By, h.ID}
			if _, known := holds[key]; !known {
				holds[key], o.Holds = len(o.Holds), append(o.Holds, Hold{Hold: h})
			}
			o.Holds[holds[key]].Nodes = append(o.Holds[holds[key]].Nodes, m.Name)
		}
	}
	o.Tasks = tasksOf(members, reports)
	o.rankTasks()
	return o
}

// tasksOf lists each task once. Every supervisor has those that a leader has
// ended, and one that is lost may last have reported a task that another now runs.
func tasksOf(members []rpc.Member, reports map[string]report) (tasks []Task) {
	shared := map[string]int{}
	for _, m := range members {
		for _, t := range reports[m.Name].Tasks {
			t.Node = m.Name // whatever the node says
			i, known := shared[t.ID]
			switch {
			case !m.Supervisor:
				tasks = append(tasks, t)
			case !known:
				shared[t.ID], tasks = len(tasks), append(tasks, t)
			case t.Updated.After(tasks[i].Updated), t.Updated.Equal(tasks[i].Updated) && reports[tasks[i].Node].problem != "":
				tasks[i] = t
			}
		}
	}
	return tasks
}

// linksOf believes only nodes that answer about the state of a link. It is up
// if one end says so and the other does not deny it.
func linksOf(reports map[string]report) []Link {
	links, denied := map[[2]string]Link{}, map[[2]string]bool{}
	for name, r := range reports {
		hears := map[string]bool{}
		for _, a := range r.Adjacent {
			hears[a.Node] = hears[a.Node] || !a.Lost
		}
		for _, a := range r.Adjacent {
			if _, member := reports[a.Node]; !member {
				continue
			}
			ends := [2]string{min(name, a.Node), max(name, a.Node)}
			l := links[ends]
			l.A, l.B = ends[0], ends[1]
			if r.problem == "" {
				denied[ends] = denied[ends] || !hears[a.Node]
				if l.Up = !denied[ends]; a.Lost {
					l.Down = append(l.Down, name+":"+a.Link)
					slices.Sort(l.Down)
				}
			}
			links[ends] = l
		}
	}
	return slices.SortedFunc(maps.Values(links), func(x, y Link) int { return cmp.Or(cmp.Compare(x.A, y.A), cmp.Compare(x.B, y.B)) })
}

// reach returns the nodes that working links join to one.
func reach(from string, links []Link) map[string]bool {
	next := map[string][]string{}
	for _, l := range links {
		if l.Up {
			next[l.A], next[l.B] = append(next[l.A], l.B), append(next[l.B], l.A)
		}
	}
	reached := map[string]bool{}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		if node := queue[0]; !reached[node] {
			reached[node], queue = true, append(queue, next[node]...)
		}
	}
	return reached
}

// rankTasks puts first the longest wait, and otherwise the newest, and drops the excess.
func (o *Overview) rankTasks() {
	var waiting, running, ended []Task
	for _, t := range o.Tasks {
		switch {
		case t.Waits():
			waiting = append(waiting, t)
		case t.State.Final():
			ended = append(ended, t)
		default:
			running = append(running, t)
		}
	}
	slices.SortStableFunc(waiting, func(a, b Task) int { return a.Updated.Compare(b.Updated) })
	slices.SortStableFunc(running, func(a, b Task) int { return b.Created.Compare(a.Created) })
	slices.SortStableFunc(ended, func(a, b Task) int { return b.Updated.Compare(a.Updated) })
	open := slices.Concat(waiting, running)
	o.Truncated = o.Truncated || len(open) > maxOpenInAll
	o.Tasks = slices.Concat(open[:min(len(open), maxOpenInAll)], ended[:min(len(ended), maxEndedInAll)])
}

package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
)

const (
	// MaxCost is the work, in CEL's units, that one condition may do for one question.
	MaxCost = 100_000

	maxCondition = 4096 // characters
)

// A variable is a fact that conditions can name at some points.
type variable struct {
	kind  *cel.Type
	at    []icon.Point
	value func(*facts) any
}

func everywhere() []icon.Point {
	return []icon.Point{icon.BeforeTask, icon.BeforeRead, icon.BeforeWrite, icon.BeforePlan, icon.BeforeAnswer}
}

var variables = sync.OnceValue(func() map[string]variable {
	var (
		text, number, texts = cel.StringType, cel.IntType, cel.ListType(cel.StringType)

		always = everywhere()
		call   = []icon.Point{icon.BeforeRead, icon.BeforeWrite}
		step   = []icon.Point{icon.BeforeWrite}
		change = []icon.Point{icon.BeforeWrite, icon.BeforePlan}
		plan   = []icon.Point{icon.BeforePlan}
	)
	return map[string]variable{
		"now":               {cel.TimestampType, always, func(f *facts) any { return f.Time }},
		"threat":            {number, always, func(f *facts) any { return f.now.Threat.level() }},
		"health.links_down": {number, always, func(f *facts) any { return len(f.now.LinksDown) }},
		"health.nodes_down": {number, always, func(f *facts) any { return len(f.now.NodesDown) }},
		"agent":             {text, always, func(f *facts) any { return f.agents[0] }},
		"requester.name":    {text, always, func(f *facts) any { return f.Task.Requester.Name }},
		"requester.kind":    {text, always, func(f *facts) any { return string(f.Task.Requester.Kind) }},
		"tenant":            {text, always, func(f *facts) any { return f.Task.Tenant }},
		"intent":            {text, []icon.Point{icon.BeforeTask}, func(f *facts) any { return f.intent() }},
		"answer":            {text, []icon.Point{icon.BeforeAnswer}, func(f *facts) any { return f.Answer }},
		"node.name":         {text, call, func(f *facts) any { return f.node }},
		"node.role":         {text, call, func(f *facts) any { return f.device.Role }},
		"node.domain":       {text, call, func(f *facts) any { return f.device.Domain }},
		"tool":              {text, call, func(f *facts) any { return f.action.Tool }},
		"op":                {text, call, func(f *facts) any { return f.action.Op }},
		"params":            {cel.MapType(text, cel.DynType), call, func(f *facts) any { return f.params() }},
		"objects":           {texts, step, func(f *facts) any { return f.objects() }},
		"effects":           {texts, step, func(f *facts) any { return printed(f.effects()) }},
		"links":             {texts, step, func(f *facts) any { return f.step.Impact.Links }},
		"prefixes":          {texts, step, func(f *facts) any { return printed(f.step.Impact.Prefixes) }},
		"stranded":          {texts, step, func(f *facts) any { return printed(f.step.Impact.Stranded) }},
		"risk":              {number, change, func(f *facts) any { return f.risk.Level() }},
		"services":          {texts, change, func(f *facts) any { return f.blast.Services }},
		"customers":         {texts, change, func(f *facts) any { return f.blast.Customers }},
		"confidence":        {cel.DoubleType, change, func(f *facts) any { return f.Review.Plan.Confidence }},
		"plan.nodes":        {texts, plan, func(f *facts) any { return f.Task.Nodes }},
		"plan.steps":        {number, plan, func(f *facts) any { return len(f.Review.Steps) }},
	}
})

func printed[T any](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}

// environment is built when the first condition is met, since it is costly.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.ParserExpressionSizeLimit(maxCondition), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		cel.Function("within", cel.MemberOverload("string_within_string",
			[]*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(within))),
	}
	for name, v := range variables() {
		options = append(options, cel.Variable(name, v.kind))
	}
	for _, class := range classes() {
		options = append(options, cel.Constant(string(class), cel.IntType, types.Int(class.Level())))
	}
	return cel.NewEnv(options...)
})

// within is the CEL function inner.within(outer), of two prefixes.
func within(inner, outer ref.Val) ref.Val {
	var prefixes [2]netip.Prefix
	for i, text := range []ref.Val{inner, outer} {
		written, _ := text.(types.String)
		var err error
		if prefixes[i], err = netip.ParsePrefix(string(written)); err != nil {
			return types.NewErr("%.60q is no prefix", text.Value())
		}
	}
	return types.Bool(contains(prefixes[1], prefixes[0]))
}

type condition struct {
	program     cel.Program
	readsHealth bool
}

// compile returns nil after complaining.
func compile(at textfile.Place, source string, point icon.Point) *condition {
	env, err := environment()
	if err != nil {
		at.Errorf("cannot compile conditions: %v", err)
		return nil
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		at.Line(first.Location.Line()).Errorf("in the condition: %s", strings.TrimSuffix(first.Message, " (in container '')"))
		return nil
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		at.Errorf("the condition must be true or false, but is of type %s", ast.OutputType())
	}
	c := &condition{}
	for _, reference := range ast.NativeRep().ReferenceMap() {
		if v, ok := variables()[reference.Name]; ok && !slices.Contains(v.at, point) {
			at.Errorf("%s is not known at %q, only at %s", reference.Name, point, list(v.at))
		}
		c.readsHealth = c.readsHealth || strings.HasPrefix(reference.Name, "health.")
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	// Counting is slow, so it is left out where no input can reach the limit.
	if estimate, err := env.EstimateCost(ast, anySize{}); err != nil || estimate.Max > MaxCost {
		options = append(options, cel.CostLimit(MaxCost))
	}
	if c.program, err = env.Program(ast, options...); err != nil {
		at.Errorf("in the condition: %v", err)
		return nil
	}
	return c
}

// anySize has CEL assume the worst of every input.
type anySize struct{}

func (anySize) EstimateSize(cost.AstNode) *cost.SizeEstimate { return nil }

func (anySize) EstimateCallCost(_, _ string, _ *cost.AstNode, _ []cost.AstNode) *cost.CallEstimate {
	return nil
}

// An activation shows facts to conditions, and works each out once.
type activation struct {
	facts  *facts
	values map[string]ref.Val
}

func (*activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if value, ok := a.values[name]; ok {
		return value, true
	}
	v, ok := variables()[name]
	if !ok {
		return nil, false
	}
	if a.values == nil {
		a.values = map[string]ref.Val{}
	}
	a.values[name] = types.DefaultTypeAdapter.NativeToValue(v.value(a.facts))
	return a.values[name], true
}

// applies reports whether a rule's match and condition both hold.
func (r *rule) applies(a *activation) (bool, error) {
	picks := r.Match.touches
	if r.Then == allow || r.LowerRisk != "" {
		picks = r.Match.covers
	}
	if picked := picks(a.facts); !picked || r.condition == nil {
		return picked, nil
	}
	result, _, err := r.condition.program.Eval(a)
	return result == types.True, err
}

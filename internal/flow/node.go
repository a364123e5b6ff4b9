// Package flow is where the public packages and the engine meet. It holds the
// untyped step tree that jobs compile to, and the interfaces through which a
// running step reaches its state. It imports nothing else of Windrow's.
package flow

import (
	"context"
	"encoding/json"
	"iter"
	"strings"
)

// JSON is how every typed value crosses from one process to another.
type JSON = json.RawMessage

// Kind says what a Node does with its children.
type Kind uint8

// The kinds of Node.
const (
	Work      Kind = iota // a chunk step or a tasklet; it has no children
	Seq                   // children in order
	Parallel              // children together
	Switch                // the child whose label Decide returns
	OnFailure             // the first child, then the second if the first failed
	Recover               // as OnFailure, but the flow goes on
	Staged                // the only child, writing to staging areas that Output then publishes
)

// Node is one element of a job's tree. It never changes once it is in a job.
type Node struct {
	Kind     Kind
	Name     string // of a Work or Switch node
	Children []*Node
	Problem  error // a mistake in the definition, reported when the job is checked

	Plan    func(ctx context.Context, env *Env, params JSON) ([]Part, error) // nil: one partition, given the parameters
	Run     func(ctx context.Context, task *Task) error
	Options any // the step.Options, which only Run looks into
	Tasklet bool
	Assists bool // see Assist
	Always  bool // run from scratch in every execution
	AtMost  int  // partitions at once; 0 is no cap
	Even    bool // equal shares of its input take equal time, and wait for little but the cores

	// Needed, if a Seq has it, is asked each time the flow gets there whether to go in.
	Needed func(ctx context.Context, env *Env) (bool, error)

	Labels []string // one for each child of a Switch
	Decide func(ctx context.Context, env *Env, params JSON) (string, error)

	Output Output
}

// Assist returns a copy of a step that Windrow adds to one that the job's author
// wrote, renamed to OWNER.NAME. Reports show it only while it runs, or if it did not complete.
func Assist(owner string, step Ref) Ref {
	node := *step.Node
	node.Name, node.Assists = owner+"."+node.Name, true
	return Ref{&node}
}

// IsAssistant reports whether a step's name is one that Assist made.
func IsAssistant(step string) bool { return strings.Contains(step, ".") }

// Merged is what an upsert made of the rows that it was given. An Output stores it
// as JSON in the note MergedNote, and reports show it with the step.
type Merged struct {
	New       int64 `json:"new"`
	Changed   int64 `json:"changed"`
	Unchanged int64 `json:"unchanged"`
}

// MergedNote is the key of a step's Merged.
func MergedNote(step string) string { return step + "/merged" }

// Ref carries a Node inside the public step type.
type Ref struct{ Node *Node }

// Part is one entry of a plan.
type Part struct {
	Arg  JSON
	Size int64 // in the unit in which its reader reports progress; 0 if unknown
}

// All yields n and everything below it, in the order in which it was written.
func (n *Node) All() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { n.walk(yield) }
}

func (n *Node) walk(yield func(*Node) bool) bool {
	if n == nil {
		return true
	}
	if !yield(n) {
		return false
	}
	for _, child := range n.Children {
		if !child.walk(yield) {
			return false
		}
	}
	return true
}

// Steps names the Work nodes at and below n, in order.
func (n *Node) Steps() []string {
	names := []string{}
	for node := range n.All() {
		if node.Kind == Work {
			names = append(names, node.Name)
		}
	}
	return names
}

// Step returns the Work node with the given name, or nil.
func (n *Node) Step(name string) *Node {
	for node := range n.All() {
		if node.Kind == Work && node.Name == name {
			return node
		}
	}
	return nil
}

// Shape is a tree without its code, for display.
type Shape struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name,omitempty"`
	Labels   []string `json:"labels,omitempty"`
	Children []Shape  `json:"children,omitempty"`
}

// Shape returns the shape of n.
func (n *Node) Shape() Shape {
	kinds := [...]string{Work: "step", Seq: "seq", Parallel: "parallel", Switch: "switch", OnFailure: "on_failure", Recover: "recover", Staged: "staged"}
	shape := Shape{Kind: kinds[n.Kind], Name: n.Name, Labels: n.Labels}
	for _, child := range n.Children {
		shape.Children = append(shape.Children, child.Shape())
	}
	return shape
}

// Typed adapts a function of a typed argument to the JSON that the engine holds.
func Typed[A, R any](fn func(context.Context, *Env, A) (R, error)) func(context.Context, *Env, JSON) (R, error) {
	return func(ctx context.Context, env *Env, raw JSON) (R, error) {
		arg, err := Decode[A](raw)
		if err != nil {
			var none R
			return none, err
		}
		return fn(ctx, env, arg)
	}
}

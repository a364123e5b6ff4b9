package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windrow-batch/windrow/internal/flow"
)

// needs checks for one argument, or for one and more.
func needs(what string, more bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New(cmd.Name() + " needs " + what)
		}
		if len(args) > 1 && !more {
			return fmt.Errorf("%s takes only %s", cmd.Name(), what)
		}
		return nil
	}
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, not %q", cmd.Name(), args[0])
	}
	return nil
}

// misuse words the error of a command line that was not understood, with the best advice that there is.
func (a *app) misuse(verb *cobra.Command, err error) error {
	hint := "see " + verb.CommandPath() + " --help"
	unknown, isFlag := errors.AsType[*pflag.NotExistError](err)
	switch {
	case flow.HintOf(err) != "":
		hint = ""
	case isFlag && unknown.GetSpecifiedShortnames() == "":
		name := unknown.GetSpecifiedName()
		if near := nearFlags(verb, name); a.isParam(verb, name) {
			hint = "a job's parameter is written " + name + "=VALUE, with no dashes"
		} else if near != nil {
			hint = "did you mean " + strings.Join(near, " or ") + "?"
		}
	case len(verb.Groups()) > 0 && len(os.Args) > 1 && (a.jobs.Jobs[os.Args[1]] != nil || isYAML(os.Args[1])):
		hint = "to run it: " + commandLine(slices.Concat([]string{"run"}, os.Args[1:]))
	}
	return flow.Refuse(flow.Hint(tidy{err}, hint))
}

// tidy drops the blank lines of cobra's suggestions.
type tidy struct{ error }

func (t tidy) Error() string {
	return strings.TrimSpace(strings.ReplaceAll(t.error.Error(), "\n\n", "\n"))
}

func (t tidy) Unwrap() error { return t.error }

// isParam reports whether the job that is to run has a parameter of that name.
func (a *app) isParam(verb *cobra.Command, name string) bool {
	return verb.Name() == "run" && slices.ContainsFunc(a.paramsOf(verb.Flags().Arg(0)), func(p flow.Param) bool { return p.Name == name })
}

// nearFlags finds the flags that name may be a slip for, as cobra does for verbs.
func nearFlags(verb *cobra.Command, name string) (near []string) {
	flags := &cobra.Command{SuggestionsMinimumDistance: min(2, len(name)/2)}
	verb.Flags().VisitAll(func(flag *pflag.Flag) {
		flags.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	for _, flag := range flags.SuggestionsFor(name) {
		near = append(near, "--"+flag)
	}
	return near
}

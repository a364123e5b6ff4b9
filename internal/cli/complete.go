package cli

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windrow-batch/windrow/internal/flow"
)

// A shell's script holds no verbs, flags or jobs. It asks the program, which answers here without connecting to anything.

// addCompletionVerb has cobra's command refuse a shell that it does not know.
func addCompletionVerb(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	verb, _, _ := root.Find([]string{"completion"}) // it has just been added
	verb.Use, verb.Short = "completion SHELL", "Print the script that completes commands in a shell"
	verb.Args = func(*cobra.Command, []string) error {
		return errors.New("completion needs a shell: bash, zsh, fish or powershell")
	}
	verb.Run = func(*cobra.Command, []string) {} // without one, Args is not asked
}

// prepareCompletion offers files only to the verbs that take them, and drops the marks that name a flag's value in --help.
func prepareCompletion(root *cobra.Command) {
	for _, verb := range slices.Concat(root.Commands(), []*cobra.Command{root}) {
		if verb.ValidArgsFunction == nil {
			verb.ValidArgsFunction = cobra.NoFileCompletions
		}
		verb.LocalFlags().VisitAll(func(flag *pflag.Flag) { _, flag.Usage = pflag.UnquoteUsage(flag) })
	}
}

// offer names the values of a flag.
func offer(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (a *app) completeJobName(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, name := range slices.Sorted(maps.Keys(a.jobs.Jobs)) {
		names = append(names, cobra.CompletionWithDesc(name, a.jobs.Jobs[name].Summary))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeRun offers a job or a job file, and then its parameters.
func (a *app) completeRun(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return completeParam(a.paramsOf(args[0]), args[1:], typed)
	}
	if cmd.Name() == "run" {
		names, directive := a.completeJobName(cmd, args, typed)
		if names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }); len(names) > 0 {
			return names, directive
		}
	}
	return yamlEndings, cobra.ShellCompDirectiveFilterFileExt
}

func completeParam(params []flow.Param, given []string, typed string) (words []cobra.Completion, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	name, value, named := strings.Cut(typed, "=")
	for _, p := range params {
		isGiven := slices.ContainsFunc(given, func(word string) bool { return strings.HasPrefix(word, p.Name+"=") })
		switch {
		case !named && !isGiven && strings.HasPrefix(p.Name, name):
			words = append(words, cobra.CompletionWithDesc(p.Name+"=", p.Help))
			directive |= cobra.ShellCompDirectiveNoSpace
		case named && p.Name == name:
			values := p.OneOf
			if values == nil {
				values = pathsFrom(value)
			}
			for _, value := range values {
				if words = append(words, name+"="+value); strings.HasSuffix(value, "/") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
			}
		}
	}
	return words, directive
}

// pathsFrom lists the paths that begin as typed, since not every shell completes one after a name=.
func pathsFrom(typed string) (paths []string) {
	folder, start := filepath.Split(typed)
	entries, _ := os.ReadDir(filepath.Clean(folder)) // there is nothing to offer in one that cannot be read
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), start) || start == "" && entry.Name()[0] == '.' || strings.ContainsAny(entry.Name(), "\t\n") {
			continue
		}
		path := folder + entry.Name()
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path += "/"
		}
		paths = append(paths, path)
	}
	return paths
}

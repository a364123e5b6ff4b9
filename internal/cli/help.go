package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windrow-batch/windrow/internal/flow"
)

const (
	sectionKey = "section"
	// launcherSection begins the title of a section that is shown only with that launcher.
	launcherSection = "Flags of --launcher "
	widestHelp      = 120
)

// endSection lists the flags that were added since the last call under title.
func endSection(cmd *cobra.Command, title string) {
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[sectionKey] == nil {
			_ = cmd.Flags().SetAnnotation(flag.Name, sectionKey, []string{title}) // the flag exists
		}
	})
}

// usage prints all of a verb's help but its description.
func (a *app) usage(cmd *cobra.Command) error {
	out, program := cmd.OutOrStderr(), cmd.Root().Name()
	if cmd.Runnable() {
		fmt.Fprintf(out, "Usage:\n  %s\n", cmd.UseLine())
	} else {
		fmt.Fprintf(out, "Usage:\n  %s COMMAND\n", cmd.CommandPath())
	}
	if cmd.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", strings.ReplaceAll(cmd.Example, "  manager ", "  "+program+" "))
	}
	if jobs, err := a.describeJobs(cmd.Flags().Arg(0)); err == nil && cmd.Name() == "run" {
		fmt.Fprintln(out)
		if err := printJobs(out, jobs); err != nil {
			return err
		}
	}
	printVerbs(out, cmd)
	a.printFlags(out, cmd)
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(out, "\n%s COMMAND --help says more about each.\n", cmd.CommandPath())
	}
	return nil
}

func printVerbs(out io.Writer, cmd *cobra.Command) {
	title := ""
	for _, verb := range cmd.Commands() {
		if verb.Hidden {
			continue
		}
		if group := cmp.Or(verb.GroupID, "Other commands:"); group != title {
			title = group
			fmt.Fprintf(out, "\n%s\n", title)
		}
		fmt.Fprintf(out, "  %-*s %s\n", verb.NamePadding(), verb.Name(), verb.Short)
	}
}

func (a *app) printFlags(out io.Writer, cmd *cobra.Command) {
	var titles []string
	sections := map[string]*pflag.FlagSet{}
	add := func(title string, flag *pflag.Flag) {
		if sections[title] == nil {
			titles, sections[title] = append(titles, title), &pflag.FlagSet{}
		}
		sections[title].AddFlag(flag)
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if section := flag.Annotations[sectionKey]; section != nil {
			add(section[0], flag)
		} else if flag.Name != "help" {
			add("Flags", flag)
		}
	})
	cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) { add("Flags of every command", flag) })
	for _, title := range titles {
		if launcher, special := strings.CutPrefix(title, launcherSection); !special || launcher == a.launcher.kind {
			fmt.Fprintf(out, "\n%s:\n%s", title, sections[title].FlagUsagesWrapped(min(terminalWidth(), widestHelp)))
		}
	}
}

// helpVerb, unlike cobra's own, fails on a verb that does not exist.
func helpVerb() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND]", Short: "Show the help of a command", Hidden: true,
		Args: func(cmd *cobra.Command, args []string) error {
			_, _, err := cmd.Root().Find(args)
			return flow.Hint(err, "see "+cmd.Root().Name()+" --help")
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			verb, _, _ := cmd.Root().Find(args) // Args has found it
			return verb.Help()
		},
	}
}

package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/pflag"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/launcher"
	"github.com/windrow-batch/windrow/internal/launcher/kubernetes"
)

// kubernetesFlags are the flags of --launcher kubernetes.
type kubernetesFlags struct {
	config kubernetes.Config
	texts  []*pflag.Flag // of every verb that has them
}

func (k *kubernetesFlags) add(flags *pflag.FlagSet) {
	c := &k.config
	flags.StringVar(&c.Image, "kube-image", "", "the workers' `image`; by default the pod template's")
	flags.StringVar(&c.PodTemplate, "kube-pod-template", "", "YAML `file` with the workers' Pod: volumes, resources, environment")
	flags.StringVar(&c.Secret, "kube-secret", "", "`name` of the Secret with the workers' DATABASE_URL; by default "+kubernetes.DefaultSecret+", unless the pod template names a database")
	flags.StringVar(&c.Namespace, "kube-namespace", "", "`namespace` of the workers; by default the kubeconfig's, or the manager's own")
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (or KUBECONFIG); by default ~/.kube/config, or the manager's service account")
	flags.StringVar(&c.Context, "kube-context", "", "`name` of a context in the kubeconfig; by default its current one")
	flags.DurationVar(&c.StartTimeout, "kube-start-timeout", kubernetes.DefaultStartTimeout, "give up a Pod that has not started after this long")
	for _, name := range []string{"kube-image", "kube-pod-template", "kube-secret", "kube-namespace", "kubeconfig", "kube-context"} {
		k.texts = append(k.texts, flags.Lookup(name))
	}
}

// given reports whether a flag was set that no other launcher would heed.
func (k *kubernetesFlags) given() bool {
	return k.config.StartTimeout != kubernetes.DefaultStartTimeout || slices.ContainsFunc(k.texts, func(flag *pflag.Flag) bool { return flag.Changed })
}

func (k *kubernetesFlags) platform(deployment string, log *slog.Logger) (launcher.Platform, error) {
	for _, flag := range k.texts {
		if flag.Changed && flag.Value.String() == "" {
			return nil, flow.Refuse(fmt.Errorf("--%s is empty", flag.Name)) // an unset variable must not send the work elsewhere
		}
	}
	config := k.config
	if config.StartTimeout <= 0 {
		return nil, flow.Refuse(errors.New("--kube-start-timeout must be above zero, such as 5m"))
	}
	config.Deployment, config.Log = deployment, log
	platform, err := kubernetes.New(config)
	if err != nil {
		return nil, err
	}
	return platform, nil
}

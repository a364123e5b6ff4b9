package kubernetes

import "strings"

// These types hold the few fields that we read of Kubernetes's objects.

type list[T any] struct {
	Items []T `json:"items"`
}

type objectMeta struct {
	Name              string            `json:"name"`
	UID               string            `json:"uid"`
	Labels            map[string]string `json:"labels"`
	DeletionTimestamp string            `json:"deletionTimestamp"`
	OwnerReferences   []struct {
		UID string `json:"uid"`
	} `json:"ownerReferences"`
}

func (m objectMeta) hasLabels(labels map[string]string) bool {
	for key, value := range labels {
		if m.Labels[key] != value {
			return false
		}
	}
	return true
}

// A cause is how Kubernetes explains anything: a word for programs and a sentence for people.
type cause struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (c cause) String() string {
	return strings.Trim(c.Reason+": "+strings.TrimSpace(c.Message), ": ")
}

type conditions []struct {
	Type   string `json:"type"`
	Status string `json:"status"`
	cause
}

func (cs conditions) find(kind, status string) (cause, bool) {
	for _, c := range cs {
		if c.Type == kind && c.Status == status {
			return c.cause, true
		}
	}
	return cause{}, false
}

type job struct {
	Metadata objectMeta `json:"metadata"`
	Status   struct {
		Conditions conditions `json:"conditions"`
	} `json:"status"`
}

type pod struct {
	Metadata objectMeta `json:"metadata"`
	Status   struct {
		cause
		Phase          string            `json:"phase"`
		Conditions     conditions        `json:"conditions"`
		InitContainers []containerStatus `json:"initContainerStatuses"`
		Containers     []containerStatus `json:"containerStatuses"`
	} `json:"status"`
}

type containerStatus struct {
	Name  string `json:"name"`
	State struct {
		Waiting    cause     `json:"waiting"`
		Running    *struct{} `json:"running"`
		Terminated *struct {
			cause
			ExitCode int `json:"exitCode"`
		} `json:"terminated"`
	} `json:"state"`
}

type event struct {
	cause
	LastTimestamp string `json:"lastTimestamp"` // in UTC, so it sorts as text
}

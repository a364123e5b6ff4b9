package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	strict "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/internal/tuning"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// restartBody is the parameters and the flags of a run.
type restartBody struct {
	Params map[string]jsontext.Value `json:"params"`
	tuning.Given
}

type launchBody struct {
	Job   string `json:"job"`
	Again bool   `json:"again"`
	restartBody
}

// read returns the parameters as the words of a command line, and the request for a detached run.
func (b restartBody) read() (words []string, _ manager.Request, _ error) {
	settings, err := b.Settings(func(name string) string { return name })
	mistakes := []error{err}
	for _, name := range slices.Sorted(maps.Keys(b.Params)) {
		var values []jsontext.Value
		if b.Params[name].Kind() != '[' || strict.Unmarshal(b.Params[name], &values) != nil {
			values = []jsontext.Value{b.Params[name]}
		}
		for _, value := range values {
			text := string(value) // a number keeps its digits
			switch value.Kind() {
			case '"':
				mistakes = append(mistakes, strict.Unmarshal(value, &text))
			case '{', '[', 'n':
				mistakes = append(mistakes, fmt.Errorf("parameter %q must be a string, a number, a boolean or a list of them", name))
			}
			words = append(words, name+"="+text)
		}
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, manager.Request{}, answered{err, http.StatusBadRequest}
	}
	return words, manager.Request{Settings: settings, Detach: true}, nil
}

func (s *server) launch(w http.ResponseWriter, r *http.Request) error {
	body, err := decode[launchBody](w, r)
	if err != nil {
		return err
	}
	words, request, err := body.read()
	if err != nil {
		return err
	}
	if body.Job == "" {
		return refusal(http.StatusBadRequest, "the body names no job", `send {"job": NAME, "params": {...}}; `+apiRoot+"/jobs lists the jobs")
	}
	job, err := s.Manager.Jobs.Find(body.Job, "")
	if err == nil {
		request.Params, err = job.Parse(nil, words)
	}
	if err != nil {
		return answered{err, http.StatusBadRequest}
	}
	// Until the parameters have passed, a refusal is the request's fault. After that, something is in its way.
	refused, checked := http.StatusBadRequest, *job
	checked.Validate = func(ctx context.Context, env *flow.Env, params flow.JSON) (err error) {
		if job.Validate != nil {
			err = job.Validate(ctx, env, params)
		}
		if err == nil {
			err = s.Allowed.checkOutputs(ctx, env, job, params)
		}
		if err == nil {
			refused = http.StatusConflict
		}
		return err
	}
	request.Job, request.Again = &checked, body.Again
	launch, err := s.confinedManager(nil).Submit(r.Context(), request)
	if err != nil {
		return refusedAs(refused, err)
	}
	s.Manager.Wake()
	return s.answerChange(w, r, http.StatusAccepted, "run requested", launch.ID)
}

func (s *server) restart(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	body, err := decode[restartBody](w, r)
	if err != nil {
		return err
	}
	words, request, err := body.read()
	if err != nil {
		return err
	}
	launch, err := s.confinedManager(run.Inputs).Restart(r.Context(), run.ID, words, request)
	if err != nil {
		return refusedAs(http.StatusConflict, err)
	}
	s.Manager.Wake()
	return s.answerChange(w, r, http.StatusAccepted, "restart requested", launch.ID)
}

func (s *server) stop(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	if err := s.Manager.Stop(r.Context(), run.ID); err != nil {
		return refusedAs(http.StatusConflict, err)
	}
	return s.answerChange(w, r, http.StatusAccepted, "stop requested", run.ID)
}

func (s *server) abandon(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	if err := s.Manager.Abandon(r.Context(), run.ID); err != nil {
		return refusedAs(http.StatusConflict, err)
	}
	return s.answerChange(w, r, http.StatusOK, "run abandoned", run.ID)
}

// answerChange logs who changed a run, and answers with its report.
func (s *server) answerChange(w http.ResponseWriter, r *http.Request, status int, event string, id int64) error {
	report, err := s.Manager.Store.Report(r.Context(), id)
	if err != nil {
		return err
	}
	s.Manager.Log.InfoContext(r.Context(), event, "job", report.Job, "execution", id, "client", r.RemoteAddr)
	w.Header().Set("Location", fmt.Sprintf("%s/executions/%d", apiRoot, id))
	return reply(w, status, report)
}

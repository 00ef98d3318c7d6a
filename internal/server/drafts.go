package server

import (
	"context"
	"errors"
	"os"

	"github.com/carrel-sandbox/carrel/internal/caller"
	"github.com/carrel-sandbox/carrel/internal/policy"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft"
	"github.com/carrel-sandbox/carrel/internal/workspace/draft/patch"
)

// Bounds on the answer of draft.diff, which together keep it within a line.
const (
	maxPatchSize = 8 << 20
	maxChanges   = 20_000
)

func (p callerParams) store() (draft.Store, error) {
	env, err := p.environment()
	return policy.DraftStore(caller.New(env, "")), err
}

// ofDraft is part of the parameters of each method that acts on one draft.
type ofDraft struct {
	callerParams
	Name   string `json:"name"`
	Folder string `json:"folder"`
}

func (p ofDraft) find() (*draft.Draft, error) {
	if p.Name == "" {
		return nil, invalidParams("the parameter name is missing")
	}
	store, err := p.store()
	if err != nil {
		return nil, err
	}
	here, _ := os.Getwd() // it only helps to choose among several
	return store.Find(p.Name, p.Folder, here)
}

// onDraft is withParams for such a method.
func onDraft[P interface{ find() (*draft.Draft, error) }](do func(*draft.Draft, P) (any, error)) method {
	return withParams(func(_ *server, _ context.Context, params P) (any, error) {
		d, err := params.find()
		if err != nil {
			return nil, err
		}
		return do(d, params)
	})
}

func (*server) listDrafts(_ context.Context, params callerParams) (any, error) {
	store, err := params.store()
	if err != nil {
		return nil, err
	}
	statuses, err := store.Statuses()
	return map[string]any{"drafts": statuses}, err
}

type diffParams struct {
	ofDraft
	Ignored bool `json:"ignored"`
	Patch   bool `json:"patch"`
}

// boundedPatch fails once it would pass maxPatchSize, since part of a patch would hide changes.
type boundedPatch []byte

func (b *boundedPatch) Write(data []byte) (int, error) {
	if len(*b)+len(data) > maxPatchSize {
		return 0, errors.New("the patch is larger than 8 MiB; get it from `carrel diff`")
	}
	*b = append(*b, data...)
	return len(data), nil
}

func diffDraft(d *draft.Draft, params diffParams) (any, error) {
	review, err := d.Review(params.Ignored)
	if err != nil {
		return nil, err
	}
	defer review.Close()
	var result struct {
		draft.Report
		Patch boundedPatch `json:"patch,omitzero"`
	}
	if result.Report, err = review.Report(); err != nil {
		return nil, err
	}
	if len(result.Changes)+len(result.Skipped) > maxChanges {
		return nil, errors.New("the draft has more than 20,000 changes; get them from `carrel diff --json`")
	}
	if params.Patch {
		result.Patch = boundedPatch{}
		err = review.WritePatch(&result.Patch, patch.Style{})
	}
	return result, err
}

type applyParams struct {
	ofDraft
	Paths     []string `json:"paths"`
	Ignored   bool     `json:"ignored"`
	Protected bool     `json:"protected"`
	Force     bool     `json:"force"`
	Expect    *string  `json:"expect"`
}

type applyResult struct {
	// OK is false if nothing was applied, for the reason in Message.
	OK      bool   `json:"ok"`
	Message string `json:"message,omitempty"`
	draft.Outcome
	// Truncated means that a list was cut at maxChanges.
	Truncated bool `json:"truncated,omitempty"`
}

func applyDraft(d *draft.Draft, params applyParams) (any, error) {
	var expect string
	if params.Expect != nil {
		expect = *params.Expect
		if expect == "" {
			return nil, invalidParams("expect is empty; give the state that draft.diff returned, or leave the key out")
		}
	}
	outcome, err := d.Apply(draft.ApplyOptions{
		Paths: params.Paths, Expect: expect,
		Ignored: params.Ignored, Protected: params.Protected, Force: params.Force,
	})
	result := applyResult{OK: err == nil, Outcome: outcome}
	if errors.Is(err, draft.ErrConflict) || errors.Is(err, draft.ErrChanged) {
		result.Message = err.Error()
		err = nil
	}
	result.Applied = cut(outcome.Applied, &result.Truncated)
	result.Merged = cut(outcome.Merged, &result.Truncated)
	result.HeldBack = cut(outcome.HeldBack, &result.Truncated)
	result.Conflicts = cut(outcome.Conflicts, &result.Truncated)
	result.Skipped = cut(outcome.Skipped, &result.Truncated)
	return result, err
}

func cut[T any](list []T, truncated *bool) []T {
	if len(list) <= maxChanges {
		return list
	}
	*truncated = true
	return list[:maxChanges]
}

func discardDraft(d *draft.Draft, _ ofDraft) (any, error) { return done{}, d.Discard() }

type tagParams struct {
	ofDraft
	Tag string `json:"tag"`
}

func checkpointDraft(d *draft.Draft, params tagParams) (any, error) {
	return done{}, d.Checkpoint(params.Tag)
}

func rollbackDraft(d *draft.Draft, params tagParams) (any, error) {
	return done{}, d.Rollback(params.Tag)
}

type forkParams struct {
	ofDraft
	NewName string `json:"new_name"`
}

func forkDraft(d *draft.Draft, params forkParams) (any, error) {
	_, err := d.Fork(params.NewName)
	return done{}, err
}

"""skorch's callbacks, and a user's own, in the neural estimators."""

import pickle

import numpy as np
import pytest
from skorch import callbacks

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer

RNG = np.random.default_rng(0)
GROUPS = np.arange(200) % 2
X = RNG.normal(size=(200, 4)) + GROUPS[:, None]
Y = X[:, 0] > X[:, 1]
MAKERS = {
    "classifier": IterativeSifting,
    "autoencoder": SAENeutralizer,
    "editor": lambda **params: EARTransformer(auxiliary="mlp", **params),
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")


@pytest.fixture(params=MAKERS)
def fit(request):
    make = MAKERS[request.param]
    return lambda *given: make(max_iter=4, random_state=0, callbacks=list(given)).fit(
        X, Y, sensitive_features=GROUPS
    )


class Recorder(callbacks.Callback):
    def initialize(self):
        self.rates_, self.n_batches_ = [], 0
        return self

    def on_epoch_begin(self, net, **kwargs):
        self.rates_.append(net.optimizer_.param_groups[-1]["lr"])

    def on_batch_end(self, net, **kwargs):
        self.n_batches_ += 1


def test_watching_changes_nothing_and_is_not_saved(fit, tmp_path, capsys):
    recorder, checkpoint = Recorder(), callbacks.Checkpoint("train_loss_best", dirname=str(tmp_path))
    model = fit(("recorder", recorder), checkpoint, callbacks.PrintLog())
    assert np.array_equal(model.transform(X), fit().transform(X))
    assert recorder.n_batches_ > 4 and recorder.rates_[-1] < recorder.rates_[0]
    assert (tmp_path / "params.pt").exists() and "train_loss" in capsys.readouterr().out
    assert b"skorch" not in pickle.dumps(model) and model.callbacks[1] is checkpoint


def test_a_scheduler_replaces_ours_and_clipping_acts(fit):
    recorder = Recorder()
    fit(callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5), recorder)
    assert np.allclose(np.divide(recorder.rates_[1:], recorder.rates_[:-1]), 0.5)
    assert not np.allclose(fit(callbacks.GradientNormClipping(1e-9)).transform(X), fit().transform(X))


def test_skorchs_early_stopping_stops_and_ctrl_c_still_interrupts(fit):
    assert (
        fit(callbacks.EarlyStopping("train_loss", patience=2, threshold=1e9, threshold_mode="abs")).n_iter_
        < 4
    )

    class Interrupted(callbacks.Callback):
        def on_batch_end(self, net, **kwargs):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(Interrupted())


def test_every_callback_gets_the_round_at_which_training_stops(fit):
    class Counter(callbacks.Callback):
        def on_epoch_end(self, net, **kwargs):
            self.seen_ = len(net.history)

    before, after = Counter(), Counter()
    fit(before, callbacks.EarlyStopping("train_loss", patience=2, threshold=1e9, threshold_mode="abs"), after)
    assert before.seen_ == after.seen_ == 3


def test_the_classifier_keeps_the_weights_that_a_callback_restores():
    stopping = callbacks.EarlyStopping(patience=2, threshold=1e9, threshold_mode="abs", load_best=True)
    model = MAKERS["classifier"](lambda_sift=0, callbacks=[stopping], random_state=0).fit(
        X, Y, sensitive_features=GROUPS
    )
    first = MAKERS["classifier"](lambda_sift=0, max_iter=0, random_state=0).fit(
        X, Y, sensitive_features=GROUPS
    )
    assert (model.n_iter_, model.kept_round_) == (2, 0)
    assert np.allclose(model.predict_proba(X), first.predict_proba(X))


@pytest.mark.parametrize("callback", [print, callbacks.EpochScoring("accuracy")])
def test_what_cannot_run_is_refused(fit, callback):
    with pytest.raises(TypeError, match="callbacks"):
        fit(callback)

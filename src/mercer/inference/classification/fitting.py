"""One Gaussian process classification from raw rows: choose the method, learn, and solve."""

from mercer.arrays import Array, Rows, densified
from mercer.engine.resources import Resources
from mercer.inference.classification import iterative, sparse, variational
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.learning import Search, learn, summarise
from mercer.inference.classification.posterior import ClassPosterior, Options, Task, prior_mean
from mercer.inference.progress import Report
from mercer.kernels import Matern
from mercer.kernels.radial import NARROW
from mercer.likelihoods.links import LINKS
from mercer.likelihoods.softmax import per_class

SOLVERS = {"variational": variational.fit, "sparse": sparse.fit, "laplace": variational.fit_laplace}
METHODS = (*SOLVERS, "iterative", "propagation")
# Standard errors by which shorter scales must win, for small data to take them and `iterative`.
# Over many columns they usually do.
CLEAN_MARGIN, WIDE_MARGIN = 2.0, 0.7
DENSE_ROWS, DENSE_WORK = 1200, 12 * 1000**3  # for `auto`; a sweep costs latents * rows^3


def choose_method(options: Options, data: Labelled, resources: Resources) -> Options:
    """The options with their method and form settled. Refuses what the budget cannot hold."""
    n, latents, method, form = len(data), data.latents, options.method, options.form
    if form == "auto":
        form = "coupled" if method == "variational" else "factorised"
    if options.class_covariance is not None:
        form = "full"
    form = form if latents > 1 else "factorised"  # with one latent the forms agree
    chosen = options.n_inducing if isinstance(options.inducing, str) else options.inducing.shape[0]
    needs = dict.fromkeys(("variational", "laplace"), variational.memory_needed(n, latents, form))
    needs["sparse"] = sparse.memory_needed(n, latents, form, min(chosen, n))
    needs["iterative"] = 0
    if method == "auto":
        quick = n <= DENSE_ROWS and latents * n**3 <= DENSE_WORK
        method = (
            "variational" if quick and needs["variational"] <= resources.memory else "iterative"
        )
    advice = 'use method="iterative"' + ' and link="logit"' * (options.link != "logit")
    resources.require(needs[method], f'method="{method}" on {n:,} rows', advice)
    return options._replace(method=method, form=form)


def fit(
    X: Rows, label: Array, weight: Array, given: Options, resources: Resources, report: Report
) -> tuple[ClassPosterior, str]:
    """The posterior, and the method that ran."""
    X = densified(X, resources.memory)
    data = teaching = Labelled.merge(X, label, weight, given.seed)
    if given.optimize:
        data, teaching = data.as_evidence()
    options, kernel = choose_method(given, data, resources), given.kernel or Matern()
    task = Task(data, prior_mean(data.totals(), options), options, resources, report)
    search, start = Search(LINKS[options.link], resources, report), None
    if options.optimize and (kernel.free() or isinstance(options.class_covariance, str)):
        mean = per_class(prior_mean(teaching.totals(), options)[None])[0]
        if options.method == "iterative":
            teaching = teaching[: len(data) - iterative.held_rows(task)]
        first = learn(kernel, teaching, mean, options.names, search, options.seed)
        kernel, start = first.kernel, (search, first)
    else:
        kernel = kernel.resolve(summarise(data), options.names)
    # Left to choose, `auto` keeps the pairs' kernel: it predicts as well as the joint bound's.
    free = given.method == "auto" and options.method == "variational"
    if options.method == "iterative" or free:
        tuner = iterative.tuner(task, kernel) if start else None
        margin = CLEAN_MARGIN if free and X.shape[1] <= NARROW else WIDE_MARGIN
        shorter = tuner is not None and tuner.shorten(margin)
        if shorter or not free:
            pilot = tuner.finish(start and start[1].plain, not given.kernel) if tuner else None
            return iterative.fit(task, pilot.kernel if pilot else kernel, pilot), "iterative"
        task, start = task._replace(options=options._replace(calibrate=options.optimize)), None
    return SOLVERS[options.method](task, kernel, start), options.method

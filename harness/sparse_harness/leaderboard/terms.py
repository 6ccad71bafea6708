"""The words of the benchmark and of its boards that are no score. The tracks declare the scores."""

BENCHMARK = {
    "world": "One random draw of a task: its hidden dynamics, and the encoder through which they are seen. "
    "All learners meet the same worlds.",
    "latent": "One number of a world's hidden state.",
    "observation": "What a learner sees of the hidden state: a vector or an image that mixes the latents.",
    "input": "The numbers through which an action drives a step, such as the one-hot code of the action.",
    "encoder": "The world's map from latents to observations. It is also called the mixing.",
    "decoder": "The learner's map from observations to features.",
    "feature": "One output of a decoder. Ideally it equals one latent, up to scale and origin.",
    "share": "The fraction of a feature's variance that comes from one latent, from 0 to 1. Features and "
    "latents are matched one to one, so that the sum of these shares is largest.",
    "weight": "One coefficient of the dynamics. A non-zero weight is an edge of the causal graph, from a "
    "latent or an input to a latent one step later.",
    "learner": "A function that gets a problem, gathers steps from it, and returns a model.",
    "model": "What a learner returns: a decoder, and perhaps dynamics and a policy.",
    "harness": "The program that runs a learner, and scores its model against the truth.",
    "probe": "A held-out state on which a model is scored.",
    "task": "A kind of world or a recording, with a budget, limits and a tolerance. A released task never "
    "changes.",
    "budget": "The number of steps that a learner may take in one run.",
    "tolerance": "The largest squared error that a task allows for any latent, where the latent has "
    "variance 1.",
    "run": "One learner on one world of one task. Its result is a record.",
    "suite": "A set of tasks with a number of worlds each.",
    "track": "A kind of task with its own scores. The recovery track asks for the latents and their "
    "dynamics, and the value track for features that predict returns.",
    "ladder": "A series of tasks that grow harder in one way.",
    "rung": "A task's place on a ladder, from 1 up. A learner solves a rung when it solves more than half of "
    "its runs there. A rung is open while no ranked entry solves it.",
    "key": "The word from which all worlds are drawn. Boards use the key public, and tuning uses dev.",
    "revision": "The version of the rules that scored a run. Compare solved rates only within one revision.",
}

BOARDS = {
    "entry": "One learner's published runs of one suite, with its authors and its pinned code.",
    "score": "The figure that a suite ranks by: each task's mean over its runs, averaged over the tasks.",
    "rank": "A learner's place. One ranks above another only where the 95% interval of their difference on "
    "the same worlds leaves out zero, so a range of places is a tie.",
    "95% CI": "The 95% confidence interval of the score on new worlds of the same tasks, or on new "
    "recordings. That of a rate has a width even where every run is solved. Any other score has none where "
    "all the worlds agree exactly.",
    "deviation": "The standard deviation of a score over worlds, which tables write after ±. "
    "For a mean over tasks, it is that of a mean that has one world of each task.",
    "CPU s/run": "The mean processor time of a run in seconds, on the submitter's own machine. Declined runs "
    "are left out.",
    "state": "An entry is self-reported until reruns with the public key and with a fresh key agree with it. "
    "Then it is verified.",
    "code": "Whether the method's own authors wrote the entry's code, or others reimplemented it. A "
    "reimplementation may do worse than the original would.",
    "assumes": "What the submitter says that the method takes for granted of a task.",
    "limits": "The time and the memory that a run may take. An entry that needed more than its tasks allow "
    "is unranked.",
    "reference": "A learner that reads the truth, and so has no rank. The oracle returns the true model, and "
    "supervised is trained on the true latents.",
    "control": "A learner that makes no attempt to unmix. It marks the bottom of the scale, and has no rank.",
    "n/a": "The learner declined the task. In a mean over tasks, that counts as failing it.",
    "some": "The answer is yes for some of the entry's scored runs, and no for the others.",
}

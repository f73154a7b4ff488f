"""`kp eval`."""

from knowledge_pipeline.cli.options import Collection, Command, Config, Json, open_run
from knowledge_pipeline.cli.terminal import count, print_json, say, say_some

_LABELS = {"recall": "Recall@10", "mrr": "MRR", "ndcg": "nDCG@10", "citation_match": "Citation match"}
_WORST = 5


def eval(config: Config = None, collection: Collection = None, json: Json = False) -> None:
    """Measure retrieval as the gate does, and show the worst queries."""
    run = open_run(config)
    from knowledge_pipeline.operations.evaluate import evaluate

    collection = run.settings.collection(collection)
    found = evaluate(run, collection)
    if json:
        print_json(found)
        return
    asked = count(len(found.queries), "gold query", "gold queries")
    if found.questions != "gold":
        asked = f"{count(len(found.queries), 'probe')} from the corpus, since there is no gold file"
    if found.queries:
        say(f"On {asked}")
        say((f"{'':<16}{found.generation:>9}{f'{found.active:>9} (active)' if found.active else ''}", "bold"))
    else:
        say(f"Nothing was measured: no query has an answer in {found.generation}.")
    for name, value in found.scores.items():
        say(f"{_LABELS[name]:<16}{value:>9.3f}", f"{found.active_scores[name]:>9.3f}" if found.active_scores else "")
    if worst := [query for query in found.queries if min(query.scores.values()) < 1][:_WORST]:
        say(("Worst queries", "bold"))
    for query in worst:
        was = f" (was {query.active_scores['ndcg']:.2f})" if query.active_scores else ""
        uncited = "; no hit holds its quote" if query.scores["recall"] and not query.scores["citation_match"] else ""
        say(f"  nDCG {query.scores['ndcg']:.2f}{was}  {query.query}")
        say((f"    wants {', '.join(query.relevant)}{uncited}", "dim"))
    if found.unknown:
        say(("The gold file names documents that never existed", "yellow"), " (a path is relative to its source)")
        say_some(found.unknown, 10)
    if found.warnings:
        gold = run.settings.collections[collection].gold
        say(("The gold file has lines that could never be asked as they stand", "yellow"))
        say_some([f"{gold}, line {warning.line} {warning.problem}" for warning in found.warnings], None)


COMMANDS: list[Command] = [eval]

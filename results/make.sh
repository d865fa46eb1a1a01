#!/usr/bin/env bash
# Regenerates the figures and tables in results/, except performance/. Takes about 15 minutes on two cores.
set -euo pipefail
cd "$(dirname "$0")"

fastlex reproduce -o papers --overwrite
rm papers/*.pdf
for spec in {benefit,departures,gaps,population,sensitivity,society}/*.toml; do
    fastlex sweep "$spec" -o "${spec%.toml}.h5"
done
fastlex sweep rules/duration.toml -o rules/papers.h5
for rules in reinforcement softmax obverter; do
    fastlex sweep rules/duration.toml --rules "../examples/rules/$rules.py" -o "rules/$rules.h5"
done
for spec in hue storm splitting; do
    fastlex sweep "worlds/$spec.toml" -o "worlds/$spec.h5"
done
sweep_example() {
    fastlex sweep worlds/examples.toml --world "../examples/worlds/$1.py" -o "worlds/example-$1.h5" "${@:2}"
}
sweep_example hue
sweep_example storm
sweep_example forage --set split_distance=0.2

write_plot() { fastlex plot "$1.h5" -o "$1.png" --overwrite "${@:2}"; }
write_table() { fastlex summary "$1.h5" -o "$1.csv" --overwrite "${@:2}"; }

write_plot benefit/concepts -m arrival_safe_share
write_table benefit/concepts -m arrival_safe_share,success
write_plot benefit/lexicon -m arrival_safe_share,success --kind curve
write_table benefit/lexicon -m arrival_safe_share,success

for size in population/size population/size-1998; do
    write_plot $size -m accuracy,mutual_information,lexicon_reached --kind curve --x agents
    write_table $size -m accuracy,mutual_information,coherence,specificity,lexicon_reached,lexicon_time
done
write_plot population/noise -m accuracy,right_share,success --kind curve --x noise
write_table population/noise -m accuracy,right_share,success
write_plot population/survival -m accuracy,right_share
write_table population/survival -m accuracy,right_share,success,mutual_information,words_in_use

write_plot society/replacement -m word_change,accuracy --kind curve --x turnover@20000
write_table society/replacement -m word_change,accuracy
shared=(--time-to "accuracy>=0.9" --hold 1000)
write_plot society/graphs -m accuracy,agreement_near,agreement_far "${shared[@]}" --kind curve --x agents
write_table society/graphs -m accuracy,agreement_near,agreement_far "${shared[@]}"

python rules/compare.py

python worlds/compare.py
write_table worlds/splitting -m ideal_trees,success

fastlex sensitivity sensitivity/concepts.h5 -m right_share,signal_use --after 35000 \
    -o sensitivity/concepts.csv --plot sensitivity/concepts.png --overwrite
fastlex sensitivity sensitivity/lexicon.h5 -m mutual_information,specificity,signal_use,success \
    -o sensitivity/lexicon.csv --plot sensitivity/lexicon.png --overwrite

write_plot gaps/invention -m right_share --after 35000 --kind curve --x invention
write_table gaps/invention -m right_share --after 35000
write_plot gaps/long -m right_share
write_table gaps/long -m right_share --after 385000
for year in 1998 1999; do
    write_plot gaps/predators-$year -m ideal_trees,success --kind curve --x predators
done
write_table gaps/predators-1998 -m ideal_trees,success,accuracy
write_table gaps/predators-1999 -m ideal_trees,success,accuracy,right_share
write_plot gaps/figure2 -m right_share --after 35000
write_table gaps/figure2 -m right_share --after 35000
write_plot gaps/literal -m right_share --after 35000 --kind curve --x invention
write_table gaps/literal -m right_share --after 35000
write_plot gaps/literal-long -m right_share
write_table gaps/literal-long -m right_share --after 185000

write_table departures/concepts -m right_share --after 35000
write_table departures/lexicon -m success,specificity,mutual_information,words_in_use,accuracy

fastlex run concepts-1999 --seed 1 --step 12000 --animate watching/run.gif --overwrite

for spec in agents/*.toml; do
    fastlex sweep "$spec" -o "${spec%.toml}.h5"
done
for name in minority minority-uncounted; do
    write_table agents/$name -m adoption,others.accuracy,others.coherence --after 20000
done
write_table agents/minority-controls -m adoption,others.word_change,others.accuracy --after 20000
python agents/plot_minority.py
write_plot agents/cost -m calls,right_choices,success --kind curve --x speech_cost
for name in cost cost-controls; do
    write_table agents/$name -m calls,right_choices,success,accuracy
done
write_plot agents/temperature -m accuracy,mutual_information,success --kind curve --x temperature
for name in temperature temperature-controls; do
    write_table agents/$name -m accuracy,coherence,specificity,mutual_information,success
done

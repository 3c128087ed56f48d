# Usage: gnuplot -c plot.gnuplot KIND AXIS_LABEL DIVISOR
# Draws KIND.dat, whose sizes double from line to line, as KIND.svg.
set encoding utf8
set terminal svg size 860,420 font "sans-serif,13" background "white"
set output ARG1.".svg"
set datafile missing "-"

set key top left reverse Left
set grid ytics linecolor "#d0d0d0" dashtype solid
set border 3
set tics nomirror
set xtics font ",11"
set xlabel "Message size (bytes)"
set ylabel ARG2
if (ARG1 eq "latency") { set logscale y 2; set format y "%g" } else { set yrange [0:] }

set style data linespoints
set pointsize 0.6
data = ARG1.".dat"
plot data using 0:($2 / ARG3):xtic(1) title "Verbena send" linewidth 2 pointtype 7 linecolor "#0072b2", \
     data using 0:($3 / ARG3) title "Verbena write" linewidth 2 pointtype 5 linecolor "#d55e00", \
     data using 0:($4 / ARG3) title "Verbena read" linewidth 2 pointtype 9 linecolor "#009e73", \
     data using 0:($5 / ARG3) title "UCX, shared memory" linewidth 2 pointtype 6 dashtype 2 linecolor "#555555"

/* An MPI job that checks every byte of a ring exchange and of the common collectives, at several sizes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_VALUES = 100000 };

static int rank, ranks;
static int *out, *in;

static int value(int from, int to, int index)
{
	return from * 1000003 + to * 10007 + index;
}

static void expect(const char *step, int got, int wanted)
{
	if (got == wanted)
		return;
	fprintf(stderr, "rank %d: %s gave %d, not %d\n", rank, step, got, wanted);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void exchange(int count)
{
	int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;

	for (int i = 0; i < ranks * count; i++)
		out[i] = value(rank, i / count, i % count);

	MPI_Sendrecv(out, count, MPI_INT, next, 0, in, count, MPI_INT, previous, 0, MPI_COMM_WORLD,
		     MPI_STATUS_IGNORE);
	for (int i = 0; i < count; i++)
		expect("Sendrecv", in[i], value(previous, 0, i));

	MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		expect("Alltoall", in[i], value(i / count, rank, i % count));

	MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		expect("Allgather", in[i], value(i / count, 0, i % count));

	MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("Allreduce", in[i], value(ranks * (ranks - 1) / 2, 0, ranks * i));

	MPI_Bcast(out, count, MPI_INT, ranks - 1, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		expect("Bcast", out[i], value(ranks - 1, 0, i));
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	out = calloc((size_t)ranks * MOST_VALUES, sizeof(int));
	in = calloc((size_t)ranks * MOST_VALUES, sizeof(int));
	if (!out || !in)
		return EXIT_FAILURE;
	for (int count = 1; count <= MOST_VALUES; count *= 10)
		exchange(count);
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("%d ranks agree\n", ranks);
	return MPI_Finalize();
}

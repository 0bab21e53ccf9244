/* tilespill pairs */
#include <stdio.h>
#include <string.h>

#include "cli/axes.h"
#include "cli/pairing.h"
#include "cli/progress.h"
#include "cli/ranks.h"
#include "cli/signals.h"

typedef struct job {
    cli_pairing pairing;
    cli_progress progress;
    const char *path; /* NULL if the lists are not written */
    ts_npy *file;
    ts_tensor lists;
} job;

static ts_status create_lists(job *j)
{
    ts_context *context = j->pairing.context;
    const ts_pairs_info *info = &j->pairing.pairs_info;
    ts_dtype dtype = info->inputs > INT32_MAX || info->outputs > INT32_MAX ? TS_INT64 : TS_INT32;
    const int64_t shape[] = { 2, info->offsets, info->inputs };
    ts_tensor cut = TS_TENSOR_INIT;
    ts_status status =
        ts_tensor_describe_part(context, NULL, dtype, 3, shape, TS_CHANNELS_FIRST, &cut);
    if (status == TS_OK)
        status =
            ts_npy_create_part(context, j->path, dtype, 3, shape, &cut.part, &j->lists, &j->file);
    cli_signals_guard(j->file);
    return status;
}

static cli_outcome write_lists(job *j)
{
    ts_context *context = j->pairing.context;
    CLI_TRY(cli_pairing_check(create_lists(j)));
    ts_status status = ts_pairs_export(context, j->pairing.pairs, &j->lists, NULL);
    if (status == TS_OK && cli_signals_ask_to_stop())
        status = TS_ERR_CANCELLED;
    CLI_TRY(cli_ranks_agree(context, cli_pairing_count(&j->pairing, status)));
    return cli_pairing_check(ts_npy_commit_part(context, j->file));
}

static cli_outcome perform(job *j, const cli_arguments *arguments)
{
    bool json = cli_given(arguments, "--json");
    bool quiet = cli_given(arguments, "--quiet");
    if (j->path && !strcmp(j->path, "-"))
        return cli_misuse("--output is \"-\", but the output is mapped, so it cannot be a stream; "
                          "give a file's path");
    CLI_TRY(cli_check(ts_npy_open(arguments->operands[0], &j->pairing.input, &j->pairing.file)));
    CLI_TRY(cli_pairing_read(&j->pairing));

    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.progress = cli_progress_update;
    options.user = &j->progress;
    CLI_TRY(cli_context_open(arguments, options, &j->pairing.context));
    cli_signals_catch(json);
    CLI_TRY(cli_ranks_keep_part(j->pairing.context, &j->pairing.input));
    j->progress = cli_progress_start(quiet || !cli_ranks_is_first());
    cli_outcome outcome = cli_pairing_build(&j->pairing);
    if (outcome == CLI_OK && j->path)
        outcome = write_lists(j);
    cli_progress_erase(&j->progress);
    if (outcome != CLI_OK || !cli_ranks_is_first())
        return outcome;

    cli_pairing_print(&j->pairing, true);
    if (j->path && !json && !quiet)
        printf("wrote %s: %s %s\n", j->path, cli_shape_label(&j->lists).text,
               j->lists.dtype == TS_INT32 ? "int32" : "int64");
    return CLI_OK;
}

static cli_outcome run(const cli_arguments *arguments)
{
    job j = { .pairing = cli_pairing_start(arguments),
              .path = cli_value(arguments, "--output"),
              .lists = TS_TENSOR_INIT };
    cli_outcome outcome = perform(&j, arguments);
    cli_signals_guard(NULL);
    ts_npy_close(j.file);
    cli_pairing_end(&j.pairing);
    return outcome;
}

static const cli_option output_options[] = {
    { .name = "--output",
      .letter = 'o',
      .value = "PAIRS.npy",
      .help = "spconv's lists: [2, offsets, voxels], padded with -1" },
    { .name = "--quiet", .letter = 'q', .help = "print no progress bar and no report" },
    { 0 },
};

static const cli_option_group output = { "Output", output_options };

const cli_command cli_pairs_command = {
    .name = "pairs",
    .operands = { "POINTS.npy" },
    .summary = "find the indice pairs of a sparse convolution",
    .details = "Finds which voxels a sparse convolution joins, in memory that does not depend on\n"
               "the extent of the grid. POINTS holds float points, [N, axes], or integer voxel\n"
               "coordinates, [N, 1 + axes] with the batch first. There are 2 to 4 axes. Under\n"
               "mpirun or srun, each rank reads and writes its own part of the files.\n",
    .example = "tilespill pairs POINTS.npy --voxel-size 0.02 --kernel 3 --submanifold -o PAIRS.npy",
    .groups = { &cli_pairing_options, &output, &cli_context_options },
    .is_shared = true,
    .run = run,
};

// Shares a kernel's items among the threads of an OpenMP pool that is already loaded.
#include "lanes.h"

typedef void Kernel(const void *arguments, int first, int last);
typedef void Parallel(void (*work)(void *), void *job, unsigned threads, unsigned flags);
typedef struct { Kernel *kernel; const void *arguments; int count, step; } Job;

static Parallel *parallel;
static int (*thread_number)(void), (*thread_count)(void);

void use_pool(Parallel *run, int (*number)(void), int (*count)(void)) {
    parallel = run, thread_number = number, thread_count = count;
}

static void run_share(void *shared) {
    const Job *job = shared;
    int64_t steps = (job->count + job->step - 1) / job->step;
    int64_t first = steps * thread_number() / thread_count() * job->step;
    int64_t last = steps * (thread_number() + 1) / thread_count() * job->step;
    if (first < last) job->kernel(job->arguments, first, last < job->count ? last : job->count);
}

void launch(Kernel *kernel, const void *arguments, int count, int step, int threads) {
    Job job = {kernel, arguments, count, step};
    if (threads > 1 && parallel) parallel(run_share, &job, threads, 0);
    else if (count > 0) kernel(arguments, 0, count);
}

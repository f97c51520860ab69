// ROCm's libraries beside the CPU's best, for libraries.py. For each name on the command line it
// prints the name, the seconds on the CPU and on the GPU, and the results' relative difference.
#include <cblas.h>
#include <fftw3.h>
#include <omp.h>
#include <rocblas/rocblas.h>
#include <rocfft/rocfft.h>
#include <rocsparse/rocsparse.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>
#include <thread>

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = (call)) {                                                                 \
            fprintf(stderr, "%s gave %d\n", #call, status);                                        \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

using Work = std::function<void()>;
static double settle;

template <class T> struct Array {
    std::vector<T> host;
    T *device;

    explicit Array(std::vector<T> values) : host(std::move(values))
    {
        CHECK(hipMalloc(&device, host.size() * sizeof(T)));
        CHECK(hipMemcpy(device, host.data(), host.size() * sizeof(T), hipMemcpyDefault));
    }
    explicit Array(size_t count) : Array(random(count))
    {
    }
    ~Array()
    {
        CHECK(hipFree(device));
    }

    static std::vector<T> random(size_t count)
    {
        static std::mt19937 engine;
        std::vector<T> values(count);
        for (T &each : values)
            each = std::is_integral_v<T> ? T(engine()) : T(engine() / 0x1p32 - 0.5);
        return values;
    }

    double difference() const
    {
        std::vector<T> theirs(host.size());
        CHECK(hipMemcpy(theirs.data(), device, host.size() * sizeof(T), hipMemcpyDefault));
        double largest = 0, worst = 0;
        for (size_t i = 0; i < host.size(); i++) {
            double apart = std::abs(double(host[i]) - theirs[i]);
            largest = std::max(largest, std::abs(double(host[i])));
            worst = std::isnan(apart) ? INFINITY : std::max(worst, apart);
        }
        return std::is_integral_v<T> ? worst : worst / largest;
    }
};

static double seconds(const Work &work)
{
    auto start = std::chrono::steady_clock::now();
    work();
    CHECK(hipDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class T> void compare(const Array<T> &result, const Work &cpu, const Work &gpu)
{
    double best[2] = {INFINITY, seconds(gpu)};
    for (double steady = 0; steady < settle;) { // Pumice compiles in the background
        double took = seconds(gpu);
        steady = took < 0.8 * best[1] ? 0 : steady + took;
        best[1] = steady ? best[1] : took;
    }
    for (int round = 0; round < 8; round++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(150)); // idle threads spin that long
        for (int repeat = 0; repeat < 3; repeat++)
            best[round % 2] = std::min(best[round % 2], seconds(round % 2 ? gpu : cpu));
    }
    printf(" %g %g %g\n", best[0], best[1], result.difference());
}

static rocblas_handle blas()
{
    static rocblas_handle handle;
    if (!handle)
        CHECK(rocblas_create_handle(&handle));
    return handle;
}

template <class T, auto on_cpu, auto on_gpu> void gemm()
{
    const int n = 1024;
    const T one = 1, zero = 0;
    Array<T> a(n * n), b(n * n), c(n * n);
    compare(
        c,
        [&] {
            on_cpu(CblasColMajor, CblasNoTrans, CblasNoTrans, n, n, n, one, a.host.data(), n,
                   b.host.data(), n, zero, c.host.data(), n);
        },
        [&] {
            CHECK(on_gpu(blas(), rocblas_operation_none, rocblas_operation_none, n, n, n, &one,
                         a.device, n, b.device, n, &zero, c.device, n));
        });
}

template <bool transposes> void gemv()
{
    const int n = 4096;
    const float one = 1, zero = 0;
    Array<float> a(n * n), x(n), y(n);
    compare(
        y,
        [&] {
            cblas_sgemv(CblasColMajor, transposes ? CblasTrans : CblasNoTrans, n, n, one,
                        a.host.data(), n, x.host.data(), 1, zero, y.host.data(), 1);
        },
        [&] {
            auto operation = transposes ? rocblas_operation_transpose : rocblas_operation_none;
            CHECK(rocblas_sgemv(blas(), operation, n, n, &one, a.device, n, x.device, 1, &zero,
                                y.device, 1));
        });
}

template <int rank, int length, int batch> void fft()
{
    const int lengths[] = {length, length}, points = rank == 1 ? length : length * length;
    const size_t wide[] = {length, length};
    Array<float> in(2 * points * batch), out(2 * points * batch);
    std::vector<float> input = in.host; // planning overwrites it
    fftwf_plan theirs = fftwf_plan_many_dft(rank, lengths, batch, (fftwf_complex *)in.host.data(),
                                            nullptr, 1, points, (fftwf_complex *)out.host.data(),
                                            nullptr, 1, points, FFTW_FORWARD, FFTW_MEASURE);
    std::copy(input.begin(), input.end(), in.host.begin());
    rocfft_plan ours;
    CHECK(rocfft_plan_create(&ours, rocfft_placement_notinplace,
                             rocfft_transform_type_complex_forward, rocfft_precision_single, rank,
                             wide, batch, nullptr));
    compare(
        out, [&] { fftwf_execute(theirs); },
        [&] { CHECK(rocfft_execute(ours, (void **)&in.device, (void **)&out.device, nullptr)); });
    CHECK(rocfft_plan_destroy(ours));
    fftwf_destroy_plan(theirs);
}

// `primitive` takes its temporary storage and the size of that, as rocPRIM's functions do.
template <class F> void compare_primitive(const Array<unsigned> &out, const Work &cpu, F primitive)
{
    size_t size;
    CHECK(primitive(nullptr, size));
    Array<char> storage(size);
    compare(out, cpu, [&] { CHECK(primitive(storage.device, size)); });
}

static void reduce()
{
    const size_t n = 1 << 24;
    Array<unsigned> in(n), out(1);
    auto plain = [&] {
        unsigned sum = 0;
#pragma omp parallel for reduction(+ : sum)
        for (size_t i = 0; i < n; i++)
            sum += in.host[i];
        out.host[0] = sum;
    };
    compare_primitive(out, plain, [&](void *storage, size_t &size) {
        return rocprim::reduce(storage, size, in.device, out.device, n);
    });
}

static void scan()
{
    const size_t n = 1 << 24;
    Array<unsigned> in(n), out(n);
    auto plain = [&] { std::partial_sum(in.host.begin(), in.host.end(), out.host.begin()); };
    compare_primitive(out, plain, [&](void *storage, size_t &size) {
        return rocprim::inclusive_scan(storage, size, in.device, out.device, n);
    });
}

static void sort()
{
    const size_t n = 1 << 21;
    Array<unsigned> in(n), out(n);
    auto plain = [&] {
        out.host = in.host;
        std::sort(out.host.begin(), out.host.end());
    };
    compare_primitive(out, plain, [&](void *storage, size_t &size) {
        return rocprim::radix_sort_keys(storage, size, in.device, out.device, n);
    });
}

// Rows of 4 to 59 entries, within a band.
static void spmv()
{
    const int n = 1 << 17;
    std::mt19937 engine;
    std::vector<int> starts{0}, columns;
    for (int row = 0; row < n; row++) {
        for (int left = 4 + engine() % 56; left; left--)
            columns.push_back((row + engine() % 4000) % n);
        std::sort(columns.begin() + starts.back(), columns.end());
        starts.push_back(columns.size());
    }
    Array<int> start(starts), column(columns);
    Array<float> values(columns.size()), x(n), y(n);
    const float one = 1, zero = 0;
    rocsparse_handle handle;
    rocsparse_mat_descr general;
    CHECK(rocsparse_create_handle(&handle));
    CHECK(rocsparse_create_mat_descr(&general));
    auto plain = [&] {
#pragma omp parallel for
        for (int row = 0; row < n; row++) {
            float sum = 0;
            for (int k = starts[row]; k < starts[row + 1]; k++)
                sum += values.host[k] * x.host[columns[k]];
            y.host[row] = sum;
        }
    };
    compare(y, plain, [&] {
        CHECK(rocsparse_scsrmv(handle, rocsparse_operation_none, n, n, columns.size(), &one,
                               general, values.device, start.device, column.device, nullptr,
                               x.device, &zero, y.device));
    });
    CHECK(rocsparse_destroy_mat_descr(general));
    CHECK(rocsparse_destroy_handle(handle));
}

int main(int count, char **arguments)
{
    const std::map<std::string, Work> cases = {
        {"sgemm", gemm<float, cblas_sgemm, rocblas_sgemm>},
        {"dgemm", gemm<double, cblas_dgemm, rocblas_dgemm>},
        {"sgemv", gemv<false>},
        {"sgemv-transposed", gemv<true>},
        {"fft-batch", fft<1, 1024, 4096>},
        {"fft-2d", fft<2, 1024, 1>},
        {"reduce", reduce},
        {"scan", scan},
        {"sort", sort},
        {"spmv", spmv},
    };
    settle = atof(arguments[1]);
    fftwf_init_threads();
    fftwf_plan_with_nthreads(omp_get_max_threads());
    CHECK(rocfft_setup());
    for (int n = 2; n < count; n++) {
        printf("%s", arguments[n]);
        cases.at(arguments[n])();
        fflush(stdout);
    }
    CHECK(rocfft_cleanup());
}

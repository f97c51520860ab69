// A GoogleTest suite in which everything happens, for `pumice test` to sort out.
#include <hip/hip_runtime.h>

__global__ void wave_size(volatile int *result, bool forever)
{
    do
        *result = warpSize;
    while (forever);
}

#ifndef __HIP_DEVICE_COMPILE__ // which halves the time that this takes to build
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

static int number(const char *variable)
{
    return getenv(variable) ? atoi(getenv(variable)) : 0;
}

static int launch(bool forever = false, bool faulting = false)
{
    int *result, copy = 0;
    hipMalloc(&result, sizeof(int));
    wave_size<<<1, 1>>>(faulting ? nullptr : result, forever);
    hipMemcpy(&copy, result, sizeof(int), hipMemcpyDeviceToHost);
    return copy;
}

TEST(Kernel, Runs)
{
    EXPECT_GE(launch(), 32);
}
TEST(Kernel, NeedsWave32)
{
    EXPECT_EQ(launch(), 32);
}
TEST(Kernel, DISABLED_Never)
{
    FAIL();
}

TEST(Trouble, Fails)
{
    FAIL() << "on purpose";
}
TEST(Trouble, Crashes)
{
    fputs("last words", stderr);
    raise(SIGSEGV);
}
TEST(Trouble, CrashesNot)
{
    fputs("no newline", stdout);
}
TEST(Trouble, Hangs)
{
    signal(SIGTERM, SIG_IGN);
    pause();
}
TEST(Trouble, Skips)
{
    GTEST_SKIP() << "not today";
}
TEST(Trouble, Exits)
{
    exit(0);
}
TEST(Trouble, Survives)
{
}

TEST(GpuTrouble, Faults)
{
    launch(false, true);
}
TEST(GpuTrouble, Hangs)
{
    launch(true);
}
TEST(GpuTrouble, Survives)
{
    EXPECT_GE(launch(), 32);
}

// All pass. Only `pumice check` sees that the first and the last store an int into two bytes.
struct Overrun : testing::TestWithParam<int> {};
TEST_P(Overrun, GoesUnnoticed)
{
    int *result;
    hipMalloc(&result, GetParam() == 1 ? sizeof(int) : 2);
    fputs("no newline", stderr);
    wave_size<<<1, 1>>>(result, false);
    hipDeviceSynchronize();
}
INSTANTIATE_TEST_SUITE_P(Checked, Overrun, testing::Range(0, 3));

struct BadSetUp : testing::Test {
    static void SetUpTestSuite()
    {
        abort();
    }
};
TEST_F(BadSetUp, One)
{
}
TEST_F(BadSetUp, Two)
{
}

struct FailedSetUp : testing::Test {
    static void SetUpTestSuite()
    {
        FAIL() << "on purpose";
    }
};
TEST_F(FailedSetUp, One)
{
}

TEST(Late, CrashesAtExit)
{
    atexit(abort);
}

// Each leaves its number in the file RAN, and waits while the file GATE<number> exists.
struct Many : testing::TestWithParam<int> {};
TEST_P(Many, WithARatherLongNameSoThatTheFilterGrowsLarge)
{
    std::string index = std::to_string(GetParam());
    if (getenv("RAN"))
        std::ofstream(getenv("RAN"), std::ios::app) << index + "\n";
    while (getenv("GATE") && !access((getenv("GATE") + index).c_str(), F_OK))
        usleep(20000);
    EXPECT_NE(GetParam(), 7);
}
INSTANTIATE_TEST_SUITE_P(Numbered, Many, testing::Range(0, 1 + number("LAST")));

struct Hostile : testing::Test {
    void TestBody() override
    {
        fputs("</pre><script>alert(1)</script> ]]> \x1b[2J \x01 \xff [/red] $title\n"
              "[       OK ] Trouble.Fails (0 ms)\n[ RUN      ] Trouble.Survives\n",
              stdout);
        FAIL();
    }
};

int main(int argc, char **argv)
{
    sleep(number("START_UP"));
    // rocBLAS's suite hides the cases that pass, and takes its filter from its own arguments.
    std::string filter, listener = getenv("GTEST_LISTENER") ?: "";
    for (int i = 0; getenv("AS_ROCBLAS") && i < argc; i++)
        if (strstr(argv[i], "--gtest_filter=") == argv[i])
            filter = strchr(argv[i], '=') + 1;
    if (!filter.empty())
        GTEST_FLAG_SET(brief, listener != "PASS_LINE_IN_LOG");
    testing::InitGoogleTest(&argc, argv);
    if (!filter.empty())
        GTEST_FLAG_SET(filter, filter);
    sleep(GTEST_FLAG_GET(list_tests) * number("LISTING"));
    for (const char *name : {"<img src=x onerror=alert(1)>&\"", "a-b:c* \x1b[2J\xff"})
        testing::RegisterTest("Hostile", name, nullptr, nullptr, __FILE__, __LINE__,
                              [] { return new Hostile; });
    return RUN_ALL_TESTS();
}
#endif

#include <unistd.h>

int main(int argc, char **argv)
{
    return execv(argv[1], argv + 1);
}

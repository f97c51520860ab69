// Opens two clients, each linked with its own version of HIP. With -DVERSION it is such a HIP,
// whose functions return that number, and with -DCLIENT it is a client.
#include <dlfcn.h>
#include <stdio.h>

int hipSetDevice(int device), hipStreamQuery(void *stream);

#if defined(VERSION)
int hipSetDevice(int device)
{
    return VERSION;
}

int hipStreamQuery(void *stream)
{
    return VERSION;
}
#elif defined(CLIENT)
void start(void)
{
    printf("%d", hipSetDevice(0));
}

void query(void)
{
    printf("%d", hipStreamQuery(NULL));
}
#else
static void call(void *client, const char *name)
{
    ((void (*)(void))dlsym(client, name))();
}

int main(int count, char **scopes)
{
    void *first = dlopen("./client6.so", RTLD_NOW | (scopes[1][0] == 'g' ? RTLD_GLOBAL : 0));
    call(first, "start");
    void *second = dlopen("./client7.so", RTLD_NOW | (scopes[2][0] == 'g' ? RTLD_GLOBAL : 0));
    call(first, "query");
    call(second, "start");
    call(second, "query");
    call(first, "query");
}
#endif

/* STANDIN_KERNEL(name), after a kernel's source, makes it known to the driver. */
#ifndef STANDIN_KERNEL_REGISTER_HPP
#define STANDIN_KERNEL_REGISTER_HPP

#include <cstring>
#include <type_traits>

#include "standins/kernel/grid.h"

/* From shared.ld. */
extern "C" __attribute__((visibility("hidden"))) char standin_shared_begin[], standin_shared_end[];

namespace standin
{

/* The driver has to know which members of an argument are pointers. This initialises any scalar:
 * a pointer to all ones, anything else to zero. As it cannot initialise a struct or an array, brace
 * elision carries a flat list of these down to every scalar of a nested argument. */
struct marker {
    template <typename T, std::enable_if_t<std::is_scalar_v<T>, int> = 0> operator T() const
    {
        if constexpr (std::is_pointer_v<T>)
            return reinterpret_cast<T>(UINTPTR_MAX);
        else
            return T{};
    }
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

template <typename Argument, typename... Markers> Argument marked(long, Markers... markers)
{
    return Argument{ markers... };
}

/* Preferred for as long as the argument has room for one more marker. */
template <typename Argument, typename... Markers,
          typename = decltype(Argument{ Markers{}..., marker{} })>
Argument marked(int, Markers... markers)
{
    return marked<Argument>(0, markers..., marker{});
}

#pragma GCC diagnostic pop

template <auto Kernel> struct host_build;

template <typename Argument, void (*Kernel)(Argument)> struct host_build<Kernel> {
    static_assert(std::is_aggregate_v<Argument> && std::is_trivially_copyable_v<Argument>,
                  "a kernel takes one plain struct");
    static_assert(sizeof(Argument) <= 4096, "older GPUs take at most 4 KiB of arguments");

    static void run(const void *bytes)
    {
        Argument argument;
        std::memcpy(&argument, bytes, sizeof argument);
        Kernel(argument);
    }

    static bool is_pointer(size_t offset)
    {
        Argument pattern = marked<Argument>(0);
        uintptr_t word;
        std::memcpy(&word, reinterpret_cast<const char *>(&pattern) + offset, sizeof word);
        return word == UINTPTR_MAX;
    }

    static constexpr standin_kernel describe(const char *name)
    {
        return { nullptr,           name, run, sizeof(Argument), is_pointer, standin_shared_begin,
                 standin_shared_end };
    }
};

} // namespace standin

#define STANDIN_KERNEL(name)                                                       \
    __attribute__((constructor)) static void register_##name()                     \
    {                                                                              \
        static standin_kernel kernel = standin::host_build<name>::describe(#name); \
        standin_kernel_register(&kernel);                                          \
    }

#endif

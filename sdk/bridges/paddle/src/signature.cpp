#include "signature.h"

namespace paddle_devplug
{

/* How one argument is passed, and how it is put into a KernelContext. */
struct Parameter {
    ffi_type *type;
    void (*box)(phi::KernelContext &call, void *argument);
};

namespace
{

using phi::DenseTensor;
using phi::KernelContext;

/* References are passed as pointers, and so are vectors that are passed by value. */
template <typename T> T *pointer_in(void *argument)
{
    return *static_cast<T **>(argument);
}

template <typename T> void box_input(KernelContext &call, void *argument)
{
    call.EmplaceBackInput(pointer_in<const T>(argument));
}

template <typename T> void box_optional_input(KernelContext &call, void *argument)
{
    call.EmplaceBackInput(pointer_in<const paddle::optional<T>>(argument)->get_ptr());
}

template <typename T> void box_inputs(KernelContext &call, void *argument)
{
    const auto &tensors = *pointer_in<const std::vector<const T *>>(argument);
    call.EmplaceBackInputs({tensors.begin(), tensors.end()});
}

using OptionalInputs = paddle::optional<std::vector<const DenseTensor *>>;

void box_optional_inputs(KernelContext &call, void *argument)
{
    const auto &tensors = *pointer_in<const OptionalInputs>(argument);
    if (tensors && !tensors->empty())
        call.EmplaceBackInputs({tensors->begin(), tensors->end()});
    else
        call.EmplaceBackInput(nullptr);
}

template <typename T> void box_output(KernelContext &call, void *argument)
{
    call.EmplaceBackOutput(pointer_in<T>(argument));
}

void box_outputs(KernelContext &call, void *argument)
{
    const auto &tensors = *pointer_in<std::vector<DenseTensor *>>(argument);
    call.EmplaceBackOutputs({tensors.begin(), tensors.end()});
}

template <typename T> void box_value(KernelContext &call, void *argument)
{
    call.EmplaceBackAttr(*static_cast<const T *>(argument));
}

template <typename T> void box_reference(KernelContext &call, void *argument)
{
    call.EmplaceBackAttr(*pointer_in<const T>(argument));
}

template <typename T> constexpr Parameter REFERENCE = {&ffi_type_pointer, box_reference<T>};

template <typename Key>
const Parameter *find(const std::map<Key, Parameter> &parameters, const Key &key)
{
    const auto found = parameters.find(key);
    return found == parameters.end() ? nullptr : &found->second;
}

template <typename T> void add_tensor_kind(std::map<std::type_index, Parameter> &parameters)
{
    parameters[typeid(T)] = {&ffi_type_pointer, box_input<T>};
    parameters[typeid(std::vector<const T *>)] = {&ffi_type_pointer, box_inputs<T>};
    parameters[typeid(T *)] = {&ffi_type_pointer, box_output<T>};
}

std::map<std::type_index, Parameter> tensor_parameters()
{
    std::map<std::type_index, Parameter> parameters = {
        {typeid(paddle::optional<DenseTensor>),
         {&ffi_type_pointer, box_optional_input<DenseTensor>}},
        {typeid(paddle::optional<phi::SelectedRows>),
         {&ffi_type_pointer, box_optional_input<phi::SelectedRows>}},
        {typeid(OptionalInputs), {&ffi_type_pointer, box_optional_inputs}},
        {typeid(std::vector<DenseTensor *>), {&ffi_type_pointer, box_outputs}}};
    add_tensor_kind<phi::TensorBase>(parameters);
    add_tensor_kind<DenseTensor>(parameters);
    add_tensor_kind<phi::SelectedRows>(parameters);
    add_tensor_kind<phi::SparseCooTensor>(parameters);
    add_tensor_kind<phi::SparseCsrTensor>(parameters);
    add_tensor_kind<phi::TensorArray>(parameters);
    return parameters;
}

const Parameter *parameter_for(const phi::TensorArgDef &definition)
{
    static const auto *const parameters = new auto(tensor_parameters());
    return find(*parameters, definition.type_index);
}

const Parameter *parameter_for(const phi::AttributeArgDef &definition)
{
    using Type = phi::AttributeType;
    static_assert(sizeof(phi::DataType) == 4 && sizeof(phi::DataLayout) == 4);
    static const auto *const parameters = new std::map<Type, Parameter>{
        {Type::BOOL, {&ffi_type_uint8, box_value<bool>}},
        {Type::INT32, {&ffi_type_sint32, box_value<int>}},
        {Type::INT64, {&ffi_type_sint64, box_value<int64_t>}},
        {Type::FLOAT32, {&ffi_type_float, box_value<float>}},
        {Type::FLOAT64, {&ffi_type_double, box_value<double>}},
        {Type::DATA_TYPE, {&ffi_type_sint32, box_value<phi::DataType>}},
        {Type::DATA_LAYOUT, {&ffi_type_sint32, box_value<phi::DataLayout>}},
        {Type::STRING, REFERENCE<std::string>},
        {Type::BOOLS, REFERENCE<std::vector<bool>>},
        {Type::INT32S, REFERENCE<std::vector<int>>},
        {Type::INT64S, REFERENCE<std::vector<int64_t>>},
        {Type::FLOAT32S, REFERENCE<std::vector<float>>},
        {Type::FLOAT64S, REFERENCE<std::vector<double>>},
        {Type::STRINGS, REFERENCE<std::vector<std::string>>},
        {Type::SCALAR, REFERENCE<phi::Scalar>},
        {Type::SCALARS, REFERENCE<std::vector<phi::Scalar>>},
        {Type::INT_ARRAY, REFERENCE<phi::IntArray>}};
    return find(*parameters, definition.type_index);
}

void check_ffi(bool succeeded)
{
    if (!succeeded)
        PADDLE_THROW(common::errors::External("libffi cannot make a function for a kernel"));
}

} // namespace

const Signature *Signature::of(const phi::KernelArgsDef &definition)
{
    std::vector<const Parameter *> parameters;
    for (const auto &input : definition.input_defs())
        parameters.push_back(parameter_for(input));
    for (const auto &attribute : definition.attribute_defs())
        parameters.push_back(parameter_for(attribute));
    for (const auto &output : definition.output_defs())
        parameters.push_back(parameter_for(output));
    if (std::count(parameters.begin(), parameters.end(), nullptr))
        return nullptr;
    static auto *const known = new std::map<std::vector<const Parameter *>, const Signature *>;
    const Signature *&signature = (*known)[parameters];
    if (!signature)
        signature = new Signature(parameters);
    return signature;
}

Signature::Signature(const std::vector<const Parameter *> &parameters)
    : parameters_(parameters), types_{&ffi_type_pointer}
{
    for (const Parameter *parameter : parameters)
        types_.push_back(parameter->type);
    check_ffi(ffi_prep_cif(&interface_, FFI_DEFAULT_ABI, types_.size(), &ffi_type_void,
                           types_.data()) == FFI_OK);
}

void *Signature::make_function(void (*handler)(ffi_cif *, void *, void **, void *),
                               void *user) const
{
    void *function = nullptr;
    auto *closure = static_cast<ffi_closure *>(ffi_closure_alloc(sizeof(ffi_closure), &function));
    check_ffi(closure &&
              ffi_prep_closure_loc(closure, &interface_, handler, user, function) == FFI_OK);
    return function;
}

void Signature::call(void *function, void **arguments) const
{
    ffi_call(&interface_, FFI_FN(function), nullptr, arguments);
}

phi::KernelContext Signature::box(void **arguments) const
{
    KernelContext call(pointer_in<phi::DeviceContext>(arguments[0]));
    for (size_t i = 0; i < parameters_.size(); i++)
        parameters_[i]->box(call, arguments[i + 1]);
    return call;
}

} // namespace paddle_devplug

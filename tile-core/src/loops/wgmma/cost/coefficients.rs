//! The model's coefficients. Times are in nanoseconds.

use crate::loops::model::coefficients;

coefficients! {
    /// A cycle of the tensor cores, and one of shared memory as wgmma reads it.
    TensorCycle = 0.491,
    SharedCycle = 0.608,
    /// The same at the card's power limit, when all its SMs are busy; and the time that a fetched byte costs then.
    PoweredTensorCycle = 0.429,
    PoweredSharedCycle = 0.0867,
    PoweredByte = 7.72e-6,
    /// A byte that one block asks TMA for, and one that it writes.
    RequestedByte = 0.00671,
    WrittenByte = 0.0223,
    /// The GPCs, each with one path to L2, on which a byte takes this long.
    Gpcs = 11.5,
    GpcByte = 0.00112,
    /// How far lone blocks fill one GPC before the next, where clusters are spread over all.
    PackedAlone = 0.128,
    /// The chance that two requests of a GPC for the same line come close enough together to be served as one, if
    /// they come from lone blocks, and if from pairs in a regular grid, which take some stages to fall into step.
    MergedAlone = 0.179,
    MergedPairs = 0.39,
    SettlingStages = 46.9,
    /// The share of that which is lost as blocks drift apart over many tiles, and the stages over which they do so in one.
    DriftStages = 556.0,
    Drift = 0.542,
    /// How much each other block of a cluster holds a stage up, as a share of the ring.
    ClusteredStage = 0.0102,
    /// From a copy's issue until its stage is full, and the least that a stage takes.
    LoadLatency = 925.0,
    LeastStage = 112.0,
    /// An element of a computed operand, each issue slot of its formula, and what a stage of them adds.
    ComputedElement = 0.006,
    ComputedSlot = 0.005,
    ComputedStage = 50.0,
    /// The share of that which is left where consumers have helpers.
    ComputedHelped = 0.75,
    /// How much each doubling of a cluster slows that work down.
    ComputedCluster = 0.04,
    /// One step of an epilogue, and one of its instructions, for a warp that has a scheduler to itself.
    Step = 51.3,
    Instruction = 0.785,
    /// How much more those are if a row's reduction finds the row spread over lanes and warps.
    SwappedReduction = 3.37,
    /// Each column of a vector that an epilogue reads, as a share of a step.
    VectorColumn = 0.0085,
    /// Each column that a reduction over rows combines across lanes, as a share of a step.
    ReducedColumn = 0.0187,
    /// The share of an epilogue's time that each of two cooperating consumers takes, and the share of its stores that it waits for.
    CooperativeIssue = 0.946,
    AwaitedStores = 0.589,
    /// How much of a ring's products runs beside a staggered consumer's epilogue; and of a tile's, if the ring holds so many
    /// tiles that the consumers drift apart by themselves.
    StaggeredRing = 0.0441,
    DriftingRing = 1.63,
    /// A byte that cooperating consumers load, all at the same time as those of every other block.
    AwaitedByte = 0.0435,
    /// How much a ping-pong consumer's stores slow the other's products.
    StoreInterference = 0.281,
    /// What an epilogue's byte weighs on the path to L2, beside an operand's.
    LoadedWeight = 0.502,
    StoredWeight = 0.458,
    /// The cycles for which promoting a cooperative consumer's sums idles the tensor cores, and what scaling adds to that
    /// for each position of B.
    Promotion = 9.74,
    Scaling = 0.322,
    /// How much more that is where an instruction spans several blocks of scales.
    SplitScaling = 2.59,
    /// How long the tensor cores idle, as a share, if a lone consumer has one instruction for each step of K.
    LoneInstruction = 0.0298,
    /// The stages of a tile from which lone blocks stay in step.
    SteadyStages = 9.57,
    /// What a row costs beyond its bytes if it straddles lines, if it straddles sectors, and if it is sparse: half a line
    /// of values, and now and then a sector of metadata.
    StraddledLines = 0.272,
    StraddledSectors = 0.815,
    SparseRow = 0.377,
    /// What a row of an M- or N-major box costs for each further row that shares its line, and if it is nearly empty.
    NarrowRow = 1.01,
    CutRow = 2.37,
    /// What a row of a K-major box costs more if K ends at its start.
    CutDepth = 2.5,
    /// What an output costs in device memory for each sector that two clusters write parts of, as a number of bytes.
    SharedSector = 60.2,
    /// How much slower a kernel is whose consumers lack one register.
    Spilling = 0.0189,
    /// One round of a reduction across a cluster, and what each of its blocks adds.
    Exchange = 504.0,
    ExchangeBlock = 42.6,
    /// How much a cluster's blocks hold each other up through their epilogues: a pair's, and each further one.
    CoupledPair = 0.0689,
    CoupledEpilogue = 0.0534,
    /// What device memory loses on each run of a row that tiles write together, as a number of bytes; and as a share, if
    /// tiles end within its 256-byte pieces.
    WrittenRun = 96.8,
    SplitPieces = 0.0568,
    /// The bytes a nanosecond that device memory reads and writes, and what L2 holds.
    ReadRate = 3350.0,
    WriteRate = 3930.0,
    L2Bytes = 23000000.0,
    /// What a byte that passes through L2 once pushes out of it.
    Pollution = 0.956,
    /// How much memory and SMs slow each other down, as a share of the lesser time.
    MemoryShare = 0.327,
    /// What device memory loses if lone blocks leave all GPCs but one unused.
    UnevenGpcs = 0.252,
    /// A launch, each doubling of its cluster, and what it adds if no SM is free for the next to start on.
    Launch = 1110.0,
    Cluster = 56.3,
    FullCard = 204.0,
    /// What it adds if the next launch of its size cannot all start beside it.
    OverHalfCard = 460.0,
    /// The launch that finishes a reduction over parts of rows, and each partial result that it reads.
    SecondLaunch = 2380.0,
    PartialResult = 0.012,
}

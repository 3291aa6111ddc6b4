"""Voxel soft robots: the physics and tasks of Evolution Gym (Bhatia et al., 2021), under its names and jax-evogym's."""

from worldwright.core.lazy import public_names
from worldwright.envs.soft.building import BuiltWorld as BuiltWorld
from worldwright.envs.soft.building import instantiate_world as instantiate_world
from worldwright.envs.soft.engine import env_step as env_step
from worldwright.envs.soft.engine import physics_substep as physics_substep
from worldwright.envs.soft.engine import set_actuator_goals as set_actuator_goals
from worldwright.envs.soft.engine import set_per_axis_goals as set_per_axis_goals
from worldwright.envs.soft.evogym.env import EvoGymBase as EvoGymBase
from worldwright.envs.soft.evogym.sim import EvoSim as EvoSim
from worldwright.envs.soft.evogym.viewer import EvoViewer as EvoViewer
from worldwright.envs.soft.films import RenderConfig as RenderConfig
from worldwright.envs.soft.films import RenderStepOutput as RenderStepOutput
from worldwright.envs.soft.films import make_render_episode_step as make_render_episode_step
from worldwright.envs.soft.films import render_episode as render_episode
from worldwright.envs.soft.films import save_gif as save_gif
from worldwright.envs.soft.observations import compute_orientation as compute_orientation
from worldwright.envs.soft.observations import get_deformation_obs as get_deformation_obs
from worldwright.envs.soft.observations import get_floor_obs as get_floor_obs
from worldwright.envs.soft.observations import get_relative_pos_obs as get_relative_pos_obs
from worldwright.envs.soft.observations import get_vel_com_obs as get_vel_com_obs
from worldwright.envs.soft.tasks.base import EvoGymBaseEnv as EvoGymBaseEnv
from worldwright.envs.soft.tasks.locomotion import BidirectionalWalkerV0 as BidirectionalWalkerV0
from worldwright.envs.soft.tasks.locomotion import BridgeWalkerV0 as BridgeWalkerV0
from worldwright.envs.soft.tasks.locomotion import CaveCrawlerV0 as CaveCrawlerV0
from worldwright.envs.soft.tasks.locomotion import ClimberV0 as ClimberV0
from worldwright.envs.soft.tasks.locomotion import ClimberV1 as ClimberV1
from worldwright.envs.soft.tasks.locomotion import ClimberV2 as ClimberV2
from worldwright.envs.soft.tasks.locomotion import DownStepperV0 as DownStepperV0
from worldwright.envs.soft.tasks.locomotion import GapJumperV0 as GapJumperV0
from worldwright.envs.soft.tasks.locomotion import HurdlerV0 as HurdlerV0
from worldwright.envs.soft.tasks.locomotion import ObstacleTraverserV0 as ObstacleTraverserV0
from worldwright.envs.soft.tasks.locomotion import ObstacleTraverserV1 as ObstacleTraverserV1
from worldwright.envs.soft.tasks.locomotion import PlatformJumperV0 as PlatformJumperV0
from worldwright.envs.soft.tasks.locomotion import TraverserV0 as TraverserV0
from worldwright.envs.soft.tasks.locomotion import UpStepperV0 as UpStepperV0
from worldwright.envs.soft.tasks.locomotion import WalkerV0 as WalkerV0
from worldwright.envs.soft.tasks.manipulation import BeamSliderV0 as BeamSliderV0
from worldwright.envs.soft.tasks.manipulation import BeamTopplerV0 as BeamTopplerV0
from worldwright.envs.soft.tasks.manipulation import CarrierV0 as CarrierV0
from worldwright.envs.soft.tasks.manipulation import CarrierV1 as CarrierV1
from worldwright.envs.soft.tasks.manipulation import CatcherV0 as CatcherV0
from worldwright.envs.soft.tasks.manipulation import LifterV0 as LifterV0
from worldwright.envs.soft.tasks.manipulation import PusherV0 as PusherV0
from worldwright.envs.soft.tasks.manipulation import PusherV1 as PusherV1
from worldwright.envs.soft.tasks.manipulation import ThrowerV0 as ThrowerV0
from worldwright.envs.soft.tasks.posture import AreaMaximizerV0 as AreaMaximizerV0
from worldwright.envs.soft.tasks.posture import AreaMinimizerV0 as AreaMinimizerV0
from worldwright.envs.soft.tasks.posture import BalancerV0 as BalancerV0
from worldwright.envs.soft.tasks.posture import BalancerV1 as BalancerV1
from worldwright.envs.soft.tasks.posture import FlipperV0 as FlipperV0
from worldwright.envs.soft.tasks.posture import HeightMaximizerV0 as HeightMaximizerV0
from worldwright.envs.soft.tasks.posture import JumperV0 as JumperV0
from worldwright.envs.soft.tasks.posture import WingspanMaximizerV0 as WingspanMaximizerV0
from worldwright.envs.soft.tasks.states import ClimberEnvState as ClimberEnvState
from worldwright.envs.soft.tasks.states import EnvState as EnvState
from worldwright.envs.soft.tasks.states import JumperEnvState as JumperEnvState
from worldwright.envs.soft.tasks.states import OrientedEnvState as OrientedEnvState
from worldwright.envs.soft.tasks.states import ShapeEnvState as ShapeEnvState
from worldwright.envs.soft.tasks.task import make_episode_step as make_episode_step
from worldwright.envs.soft.terrains import data_path as data_path
from worldwright.envs.soft.types import ActuatorInfo as ActuatorInfo
from worldwright.envs.soft.types import CollisionData as CollisionData
from worldwright.envs.soft.types import DeformationInfo as DeformationInfo
from worldwright.envs.soft.types import PerAxisActuatorInfo as PerAxisActuatorInfo
from worldwright.envs.soft.types import PhysicsConstants as PhysicsConstants
from worldwright.envs.soft.types import RenderInfo as RenderInfo
from worldwright.envs.soft.types import SimState as SimState
from worldwright.envs.soft.types import SpringTopology as SpringTopology
from worldwright.envs.soft.types import StaticColliderData as StaticColliderData
from worldwright.envs.soft.types import StepOutput as StepOutput
from worldwright.envs.soft.types import default_physics_constants as default_physics_constants
from worldwright.envs.soft.worlds.templates import WorldTemplate as WorldTemplate
from worldwright.envs.soft.worlds.templates import WorldTemplateSet as WorldTemplateSet
from worldwright.envs.soft.worlds.templates import compile_world_template as compile_world_template
from worldwright.envs.soft.worlds.templates import compile_world_templates as compile_world_templates
from worldwright.envs.soft.worlds.voxels import CONTRACTILE as CONTRACTILE
from worldwright.envs.soft.worlds.voxels import EMPTY as EMPTY
from worldwright.envs.soft.worlds.voxels import FIXED as FIXED
from worldwright.envs.soft.worlds.voxels import H_ACT as H_ACT
from worldwright.envs.soft.worlds.voxels import RIGID as RIGID
from worldwright.envs.soft.worlds.voxels import SOFT as SOFT
from worldwright.envs.soft.worlds.voxels import V_ACT as V_ACT
from worldwright.envs.soft.worlds.voxels import VOXEL_TYPES as VOXEL_TYPES
from worldwright.envs.soft.worlds.voxels import get_full_connectivity as get_full_connectivity
from worldwright.envs.soft.worlds.voxels import has_actuator as has_actuator
from worldwright.envs.soft.worlds.voxels import is_connected as is_connected
from worldwright.envs.soft.worlds.voxels import sample_robot as sample_robot
from worldwright.envs.soft.worlds.world import EvoWorld as EvoWorld
from worldwright.envs.soft.worlds.world import WorldObject as WorldObject

# jax-evogym has a factory for each kind of task; here one serves all.
make_walker_episode_step = make_bridge_walker_episode_step = make_climber_episode_step = make_episode_step
make_shape_episode_step = make_jumper_episode_step = make_upstepper_episode_step = make_episode_step

__all__ = public_names(globals())
